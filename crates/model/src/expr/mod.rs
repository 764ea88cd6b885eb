//! A small typed expression language in CEL's syntax. It has no recursion and loops only over lists, so
//! every expression ends.

mod check;
mod check_call;
mod eval;
mod functions;
mod lexer;
mod lists;
mod parser;
mod scope;

pub(crate) use eval::{Env, Expr};
pub use eval::{Lookups, NoLookups};
pub(crate) use scope::{Globals, Scope, Table, Typed};
