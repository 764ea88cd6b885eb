use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// A mistake in a model file. Its `Display` shows the line with the text underlined.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{report}")]
pub struct ModelError {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub message: String,
    report: String,
}

#[derive(Debug, Clone)]
pub(crate) struct SourceFile {
    pub name: String,
    pub text: String,
}

/// A range of bytes in one of the model's files.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub file: usize,
    pub start: usize,
    pub end: usize,
}

/// A mistake whose place has yet to be looked up, to become a [`ModelError`].
#[derive(Debug, Clone)]
pub(crate) struct Mistake {
    pub span: Span,
    pub message: String,
}

pub(crate) type Checked<T> = Result<T, Mistake>;

impl SourceFile {
    /// Without what editors add: carriage returns, and Ctrl-Z at the end.
    pub(crate) fn new(name: &str, text: &str) -> Self {
        let text = text.trim_end_matches(['\u{1a}', '\0']);
        Self { name: name.to_owned(), text: text.replace("\r\n", "\n").replace('\r', "\n") }
    }

    pub(crate) fn line(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
    }
}

impl Span {
    pub(crate) fn fault(self, message: impl Into<String>) -> Mistake {
        Mistake { span: self, message: message.into() }
    }

    pub(crate) fn to(self, other: Self) -> Self {
        Self { end: other.end, ..self }
    }

    /// "There is no `what` `name`", with the nearest of the known names.
    pub(crate) fn unknown<'a>(
        self,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Mistake {
        let known: Vec<&str> = known.into_iter().filter(|known| !known.is_empty()).collect();
        let name = &name[..name.floor_char_boundary(100)];
        let lower = name.to_lowercase();
        let nearest = known.iter().min_by_key(|known| strsim::osa_distance(&known.to_lowercase(), &lower));
        self.fault(match nearest {
            Some(nearest) => format!("there is no {what} `{name}`; did you mean `{nearest}`?"),
            None => format!("there is no {what} `{name}`; declare it first"),
        })
    }
}

impl Mistake {
    pub(crate) fn report(self, files: &[SourceFile]) -> ModelError {
        let file = &files[self.span.file];
        let start = file.text.floor_char_boundary(self.span.start);
        let end = file.text.ceil_char_boundary(self.span.end.max(start));
        let before = &file.text[..start];
        let snippet =
            Snippet::source(&file.text).path(&file.name).annotation(AnnotationKind::Primary.span(start..end));
        let report =
            Renderer::plain().render(&[Level::ERROR.no_name().primary_title(&self.message).element(snippet)]);
        ModelError {
            file: file.name.clone(),
            line: file.line(start),
            column: before.rsplit('\n').next().map_or(0, |line| line.chars().count()) + 1,
            message: self.message,
            report,
        }
    }
}
