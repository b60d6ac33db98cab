//! A YAML tree whose nodes know their place, and readers that report a fault and carry on.

mod file;
mod odd_space;
mod parse;
mod read;
pub(crate) mod schema;

use std::borrow::Cow;
use std::rc::Rc;

pub use file::MAX_POLICY_BYTES;
pub(crate) use file::read_file;
pub use odd_space::{OddSpace, odd_space};
pub(crate) use parse::{parse, parse_or};
pub(crate) use read::Fields;

use crate::diagnostic::Span;

/// An alias shares the children of its anchor.
#[derive(Clone)]
pub(crate) struct Node<'s> {
    pub span: Span,
    pub value: Value<'s>,
}

#[derive(Clone)]
pub(crate) enum Value<'s> {
    Null,
    /// Any other scalar. The key decides its type, so quoting makes no difference.
    Text(Cow<'s, str>),
    List(Rc<[Node<'s>]>),
    Map(Rc<[Entry<'s>]>),
}

pub(crate) struct Entry<'s> {
    pub key: Cow<'s, str>,
    pub key_span: Span,
    pub value: Node<'s>,
}
