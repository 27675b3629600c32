//! Styled text that escapes all control sequences except its own styles.

use std::{
    env,
    fmt::{Display, Write as _},
    io::{self, Write},
    path::Path,
};

use anstream::{AutoStream, stream::RawStream};
use anstyle::{AnsiColor, Style};
use diagnostics::{Diagnostic, Severity};

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const SUCCESS: Style = AnsiColor::Green.on_default();
pub(crate) const WARN: Style = AnsiColor::Yellow.on_default();
pub(crate) const ERROR: Style = AnsiColor::Red.on_default();
pub(crate) const NOTE: Style = AnsiColor::Cyan.on_default();

/// A buffer of terminal output. All appended text is escaped.
#[derive(Default)]
pub(crate) struct StyledText(String);

impl StyledText {
    pub(super) fn build(render: impl FnOnce(&mut Self)) -> Self {
        let mut buf = Self::default();
        render(&mut buf);
        buf
    }

    /// Returns the output of `render` without its styles.
    pub(crate) fn build_plain_text(render: impl FnOnce(&mut Self)) -> String {
        anstream::adapter::strip_str(&Self::build(render).0).to_string()
    }

    /// Prints the buffer in one write, with styles if `stream` supports them.
    pub(super) fn print(&self, mut stream: impl RawStream) -> io::Result<()> {
        let mut styled_stream = AutoStream::new(Vec::new(), AutoStream::choice(&stream));
        styled_stream.write_all(self.0.as_bytes())?;
        stream.write_all(&styled_stream.into_inner())?;
        stream.flush()
    }

    pub(super) fn into_string(self) -> String {
        self.0
    }

    /// Appends `text` to the current line.
    pub(crate) fn push(&mut self, text: impl Display) -> &mut Self {
        for c in text.to_string().chars() {
            let is_bidi_control = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if (c.is_control() && c != '\t') || is_bidi_control {
                self.0.extend(c.escape_default())
            } else {
                self.0.push(c)
            }
        }
        self
    }

    /// Appends `text` in `style` to the current line.
    pub(crate) fn push_styled(&mut self, style: Style, text: impl Display) -> &mut Self {
        let _ = write!(self.0, "{style}");
        self.push(text);
        let _ = write!(self.0, "{style:#}");
        self
    }

    /// Ends the current line.
    pub(crate) fn end_line(&mut self) {
        self.0.push('\n');
    }

    /// Appends `text` and ends the line.
    pub(crate) fn push_line(&mut self, text: impl Display) {
        self.push(text).end_line();
    }

    /// Appends each line of `text`, prefixed with `indent`.
    pub(crate) fn push_block(&mut self, indent: &str, text: &str) {
        text.lines().for_each(|line| self.push(indent).push_line(line));
    }

    /// Appends `text` as a `hint:` line.
    pub(crate) fn push_hint(&mut self, text: impl Display) {
        self.push_styled(NOTE.bold(), "hint:").push(" ").push_line(text);
    }

    /// Appends the number of omitted items, unless `omitted_count` is zero.
    pub(crate) fn push_omitted_count(&mut self, omitted_count: usize, noun: &str) {
        if omitted_count > 0 {
            self.push_line(format_args!(
                "and {}, which `-v` shows",
                pluralize(omitted_count, format_args!("more {noun}"))
            ));
        }
    }

    /// Appends `path`, relative to the working directory if it is inside it.
    pub(crate) fn push_path(&mut self, path: &Path) -> &mut Self {
        let relative = env::current_dir().ok().and_then(|cwd| path.strip_prefix(cwd).ok());
        self.push(
            relative.filter(|relative| !relative.as_os_str().is_empty()).unwrap_or(path).display(),
        )
    }

    /// Appends `error: FILE:LINE:COLUMN: cause` and its hints.
    pub(crate) fn push_diagnostic(&mut self, diagnostic: &Diagnostic) {
        let (style, label) = match diagnostic.severity {
            Severity::Error => (ERROR, "error:"),
            Severity::Warning => (WARN, "warning:"),
            Severity::Repaired => (NOTE, "repaired:"),
            Severity::Unsupported => (NOTE, "unsupported:"),
        };
        self.push_labelled_diagnostic(style, label, diagnostic);
    }

    /// Appends `diagnostic` with a custom `label` and `style`.
    pub(crate) fn push_labelled_diagnostic(
        &mut self,
        style: Style,
        label: &str,
        diagnostic: &Diagnostic,
    ) {
        self.push_styled(style.bold(), label).push(" ");
        if let Some(file) = &diagnostic.file {
            self.push_path(package::strip_cache_prefix(file).unwrap_or(file));
            if let Some(position) = diagnostic.position {
                self.push(format_args!(":{}:{}", position.line, position.column));
            }
            self.push(": ");
        }
        self.push_line(&diagnostic.message);
        diagnostic.hints.iter().for_each(|hint| self.push("  ").push_hint(hint));
    }
}

/// Formats `count` with `noun`, as in `1 skill` or `2 skills`.
pub(crate) fn pluralize(count: usize, noun: impl Display) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
