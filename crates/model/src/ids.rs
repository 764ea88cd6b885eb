//! The ids of a model's raw, item and row types, and the list that only the right kind of id indexes.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// A place in a [`TypeList`].
pub trait TypeId: Copy {
    fn at(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! type_ids {
    ($($name:ident),*) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(usize);

        impl $name {
            /// Its place in the model's list.
            pub fn index(self) -> usize {
                self.0
            }
        }

        impl TypeId for $name {
            fn at(index: usize) -> Self {
                Self(index)
            }

            fn index(self) -> usize {
                self.0
            }
        }
    )*};
}

type_ids!(RawTypeId, ItemTypeId, RowTypeId);

/// One `T` for each raw, item or row type, in the model's order.
#[derive(Debug, Clone)]
pub struct TypeList<I, T>(Vec<T>, PhantomData<I>);

impl<I: TypeId, T> TypeList<I, T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, id: I) -> Option<&T> {
        self.0.get(id.index())
    }

    /// The id of the type at that place, if the list is long enough.
    pub fn id_at(&self, index: usize) -> Option<I> {
        (index < self.len()).then(|| I::at(index))
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = I> + Clone + use<I, T> {
        (0..self.len()).map(I::at)
    }

    pub fn iter(&self) -> std::slice::Iter<'_, T> {
        self.0.iter()
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (I, &T)> + Clone {
        self.0.iter().enumerate().map(|(index, entry)| (I::at(index), entry))
    }

    /// The id of the first entry that matches.
    pub fn find(&self, matches: impl FnMut(&T) -> bool) -> Option<I> {
        self.0.iter().position(matches).map(I::at)
    }

    pub(crate) fn push(&mut self, entry: T) {
        self.0.push(entry);
    }
}

impl<I, T> Default for TypeList<I, T> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<I, T> FromIterator<T> for TypeList<I, T> {
    fn from_iter<E: IntoIterator<Item = T>>(entries: E) -> Self {
        Self(entries.into_iter().collect(), PhantomData)
    }
}

impl<'a, I, T> IntoIterator for &'a TypeList<I, T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl<I: TypeId, T> Index<I> for TypeList<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.0[id.index()]
    }
}

impl<I: TypeId, T> IndexMut<I> for TypeList<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.0[id.index()]
    }
}
