//! What names mean while an expression is compiled.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Expr, Table};
use crate::error::{Checked, Span};
use crate::{ItemTypeId, RawTypeId, RecordType, Type, TypeList, Value};

/// Models are uploaded, and a short one can ask for types or copies without end.
const MAX_COMPILE_STEPS: usize = 20_000_000;
const MAX_TYPE_DEPTH: usize = 80;
/// The steps that a copy of a name or a field counts as.
pub(crate) const COPY_STEPS: usize = 50;

#[derive(Debug, Default)]
pub(crate) struct Globals {
    pub constants: BTreeMap<String, (Value, Type)>,
    pub tables: BTreeMap<String, Arc<Table>>,
    /// The item types that `lookup` can reach, each with how many parts its key has. Empty outside rows.
    pub items: TypeList<ItemTypeId, (String, Arc<RecordType>, usize)>,
    /// The raw types that `readable` can ask about, each with whether it is unused. Empty outside rows.
    pub raws: TypeList<RawTypeId, (String, bool)>,
    steps: Cell<usize>,
}

impl Globals {
    /// Counts work against the limit for compiling one model.
    pub(crate) fn spend(&self, steps: usize, span: Span) -> Checked<()> {
        self.steps.update(|spent| spent + steps);
        if self.steps.get() > MAX_COMPILE_STEPS {
            return Err(span
                .fault("the model has grown too large by here; use fewer fields, feeds or nested records"));
        }
        Ok(())
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Typed {
    pub expr: Expr,
    pub kind: Type,
    /// The source's fields that it reads.
    pub origins: Vec<String>,
}

/// One for each value on the evaluator's stack.
#[derive(Debug, Clone)]
enum Binding {
    /// A record whose fields go by their bare names.
    Fields(Arc<RecordType>),
    Named {
        name: String,
        kind: Type,
        origins: Arc<[String]>,
    },
}

#[derive(Debug, Clone)]
pub(crate) struct Scope<'a> {
    pub(super) globals: &'a Globals,
    bindings: Vec<Binding>,
    /// The source's fields that the current expression has read so far.
    pub(super) origins: Vec<String>,
    /// The pool, if another, and the item type of each `lookup` compiled so far.
    pub lookups: Vec<(Option<String>, ItemTypeId)>,
    /// Whether `readable` has been compiled so far.
    pub asks_readable: bool,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(globals: &'a Globals, record: &Arc<RecordType>) -> Self {
        Self {
            globals,
            bindings: vec![Binding::Fields(record.clone())],
            origins: Vec::new(),
            lookups: Vec::new(),
            asks_readable: false,
        }
    }

    pub(crate) fn push_fields(&mut self, record: &Arc<RecordType>) {
        self.bindings.push(Binding::Fields(record.clone()));
    }

    pub(crate) fn push(&mut self, name: &str, kind: Type, origins: Vec<String>) {
        self.bindings.push(Binding::Named { name: name.to_owned(), kind, origins: origins.into() });
    }

    /// How many values are on the evaluator's stack here.
    pub(crate) fn depth(&self) -> usize {
        self.bindings.len()
    }

    pub(crate) fn pop(&mut self) {
        self.bindings.pop();
    }

    pub(crate) fn compile(&mut self, text: &str, locate: &dyn Fn(usize, usize) -> Span) -> Checked<Typed> {
        self.origins.clear();
        let depth = self.bindings.len();
        let checked = self.check(&super::parser::parse(text, locate)?);
        self.bindings.truncate(depth);
        let (expr, kind) = checked?;
        self.origins.sort();
        self.origins.dedup();
        Ok(Typed { expr, kind, origins: std::mem::take(&mut self.origins) })
    }

    /// Accounts for one checked part of an expression, which has the type `kind`.
    pub(super) fn admit(&self, kind: &Type, span: Span) -> Checked<()> {
        let (size, depth) = kind.extent();
        if depth > MAX_TYPE_DEPTH {
            return Err(
                span.fault(format!("lists and records may be nested {MAX_TYPE_DEPTH} deep; flatten this"))
            );
        }
        let names = self.bindings.iter().map(|binding| match binding {
            Binding::Fields(record) => record.members.len(),
            Binding::Named { .. } => 1,
        });
        self.globals.spend(size + names.sum::<usize>(), span)
    }

    /// The innermost meaning of a name.
    pub(super) fn resolve(&mut self, wanted: &str, span: Span) -> Checked<(Expr, Type)> {
        for (slot, binding) in self.bindings.iter().enumerate().rev() {
            let (expr, kind, origins) = match binding {
                Binding::Named { name, kind, origins } if name == wanted => {
                    (Expr::Slot(slot), kind, &origins[..])
                }
                Binding::Fields(record) if let Some(member) = record.member(wanted) => {
                    (Expr::Field(slot, member.slot), &member.kind, &member.origins[..])
                }
                _ => continue,
            };
            if kind.is_scalar() {
                self.globals.spend(origins.len() * COPY_STEPS, span)?;
                self.origins.extend_from_slice(origins);
            }
            return Ok((expr, kind.clone()));
        }
        if let Some((value, kind)) = self.globals.constants.get(wanted) {
            self.globals.spend(value.as_str().len(), span)?;
            return Ok((Expr::Constant(value.clone()), kind.clone()));
        }
        let bound = self.bindings.iter().flat_map(|binding| match binding {
            Binding::Fields(record) => record.names().collect(),
            Binding::Named { name, .. } => vec![name.as_str()],
        });
        Err(span.unknown(
            "field or constant",
            wanted,
            bound.chain(self.globals.constants.keys().map(String::as_str)),
        ))
    }
}
