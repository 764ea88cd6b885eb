//! A small typed expression language in CEL's syntax. It has no recursion and loops only over lists, so
//! every expression ends.

mod check;
mod check_call;
mod check_reshape;
mod compiled;
mod env;
mod eval;
mod functions;
mod lexer;
mod lists;
mod operators;
mod parser;
mod reshape;
mod scope;
mod text;

pub(crate) use compiled::{Expr, Table};
pub(crate) use env::{Buffers, Computed, Env, boolean, empty_list};
pub use env::{Lookups, NoLookups};
pub(crate) use parser::free_names;
pub(crate) use scope::{COPY_STEPS, Globals, Scope, Typed};
pub(crate) use text::key;
