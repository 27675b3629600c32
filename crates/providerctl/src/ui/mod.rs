//! Terminal I/O: data on stdout, and errors, prompts and progress on stderr.

mod picker;
mod progress;
mod styled_text;
mod verbosity;

use std::{
    io::{self, IsTerminal, Write},
    sync::{Mutex, OnceLock},
};

use diagnostics::{Diagnostic, Error, ErrorKind, IoContext, Result, lock};
use serde::Serialize;
use serde_json::Value;

use crate::{Exit, options::GlobalOptions};
pub(crate) use picker::pick_items;
pub(crate) use progress::Progress;
pub(crate) use styled_text::{BOLD, DIM, ERROR, NOTE, SUCCESS, StyledText, WARN, pluralize};
pub(crate) use verbosity::Verbosity;

/// Maximum number of problems of one error printed without `-v`.
const MAX_PROBLEMS: usize = 40;

pub(crate) struct Ui {
    json: bool,
    quiet: bool,
    pub verbosity: Verbosity,
    /// `true` if the stage log is written to stderr, where a spinner would overwrite it.
    is_logging: bool,
    /// The buffer that receives the JSON document instead of stdout, if any.
    captured: Mutex<Option<serde_json::Result<Value>>>,
    /// The first error of a write to stdout.
    stdout_error: OnceLock<io::Error>,
}

impl Ui {
    pub(crate) fn new(options: &GlobalOptions) -> Self {
        Self {
            json: options.json,
            quiet: options.quiet,
            verbosity: if options.verbose > 0 { Verbosity::Verbose } else { Verbosity::Normal },
            is_logging: options.is_logging_enabled(),
            captured: Mutex::default(),
            stdout_error: OnceLock::new(),
        }
    }

    /// Runs `command`, and returns the document of `--json` instead of printing it.
    pub(crate) fn capture_document<T>(&self, command: impl FnOnce() -> T) -> (T, Value) {
        let outer_document = lock(&self.captured).replace(Ok(Value::Null));
        let result = command();
        let document = std::mem::replace(&mut *lock(&self.captured), outer_document);
        (result, document.and_then(Result::ok).unwrap_or_default())
    }

    fn print_document(&self, value: &impl Serialize) {
        match &mut *lock(&self.captured) {
            Some(document) => *document = serde_json::to_value(value),
            None => self.print_as_json(value),
        }
    }

    /// Creates a UI that keeps the value of [`print_result`](Self::print_result).
    pub(crate) fn new_capturing(options: &GlobalOptions) -> Self {
        Self { json: true, captured: Mutex::new(Some(Ok(Value::Null))), ..Self::new(options) }
    }

    pub(crate) fn into_captured_result(self) -> Result<serde_json::Value> {
        let result = lock(&self.captured).take().transpose();
        result
            .map(Option::unwrap_or_default)
            .map_err(|cause| Error::new_invalid(format!("cannot serialize to JSON: {cause}")))
    }

    /// Prints the command's result: `value` with `--json`, else the output of `render`. A command
    /// calls this method or [`print_summary`](Self::print_summary) exactly once.
    pub(crate) fn print_result(
        &self,
        value: &impl Serialize,
        render: impl FnOnce(&mut StyledText),
    ) {
        if self.json {
            self.print_document(value)
        } else {
            self.check_write(StyledText::build(render).print(io::stdout().lock()))
        }
    }

    /// Prints a summary like [`print_result`](Self::print_result), but `-q` suppresses the text.
    pub(crate) fn print_summary(
        &self,
        value: &impl Serialize,
        render: impl FnOnce(&mut StyledText),
    ) {
        if self.json { self.print_document(value) } else { self.print_info(render) }
    }

    /// Prints `value` as JSON, with or without `--json`.
    pub(crate) fn print_as_json(&self, value: &impl Serialize) {
        let json = serde_json::to_string_pretty(value).map_err(io::Error::from);
        self.check_write(
            json.and_then(|json| writeln!(io::stdout(), "{}", escape_control_characters(&json))),
        );
    }

    /// Records the error of a write to stdout. A reader may close its pipe early, as `head` does.
    fn check_write(&self, result: io::Result<()>) {
        if let Some(error) = result.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
        {
            self.stdout_error.get_or_init(|| error);
        }
    }

    /// Returns `exit`, or reports that stdout is incomplete and returns [`Exit::Failed`].
    pub(crate) fn finish(self, exit: Exit) -> Exit {
        let Some(cause) = self.stdout_error.into_inner() else { return exit };
        let error = Diagnostic::error(format!("cannot write to standard output: {cause}"));
        print_to_stderr(|buf| buf.push_diagnostic(&error));
        Exit::Failed
    }

    /// Prints one stream item, on one line with `--json`. Returns `false` if stdout is closed.
    pub(crate) fn print_item(
        &self,
        value: &impl Serialize,
        render: impl FnOnce(&mut StyledText),
    ) -> bool {
        let text = match self.json {
            true => {
                escape_control_characters(&serde_json::to_string(value).unwrap_or_default()) + "\n"
            }
            false => StyledText::build(render).into_string(),
        };
        anstream::stdout().lock().write_all(text.as_bytes()).is_ok()
    }

    /// Prints informational text, unless `--json` or `-q` is given.
    pub(crate) fn print_info(&self, render: impl FnOnce(&mut StyledText)) {
        if !self.json && !self.quiet {
            self.check_write(StyledText::build(render).print(io::stdout().lock()));
        }
    }

    /// Prints `diagnostic` to stderr, unless `-q` is given.
    pub(crate) fn warn(&self, diagnostic: &Diagnostic) {
        if !self.quiet {
            print_to_stderr(|buf| buf.push_diagnostic(diagnostic));
        }
    }

    pub(crate) fn print_error(&self, error: &Error) {
        #[derive(Serialize)]
        struct ErrorOutput<'a> {
            error: &'a Error,
        }

        if self.json {
            return self.print_document(&ErrorOutput { error });
        }
        print_to_stderr(|buf| {
            // The last problem has the hints, so it is always printed.
            let Some((last, rest)) = error.problems.split_last() else { return };
            let limit = rest.len().min(self.verbosity.select_limit(MAX_PROBLEMS));
            rest[..limit].iter().for_each(|problem| buf.push_diagnostic(problem));
            buf.push_omitted_count(rest.len() - limit, "problem");
            buf.push_diagnostic(last);
        });
    }

    /// Returns `true` if the user can be prompted and the output to approve is displayed.
    pub(crate) fn is_interactive(&self) -> bool {
        !self.json && !self.quiet && io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    /// Prompts with `question`, and fails unless the user confirms.
    pub(crate) fn confirm(&self, question: &str) -> Result<()> {
        if !self.is_interactive() {
            let reason = match (self.json, self.quiet) {
                (true, _) => "`--json` disables prompts",
                (_, true) => "`-q` hides the changes to approve",
                _ => "there is no terminal for a prompt",
            };
            let error = Error::new(
                ErrorKind::Cancelled,
                format!("this command needs your approval, and {reason}"),
            );
            return Err(error.hint("pass `--yes` to approve it"));
        }
        match self.prompt_yes_or_no(question)? {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Cancelled, "declined; nothing was changed")),
        }
    }

    /// Prompts with `question`, and returns `true` if the answer is yes.
    pub(crate) fn prompt_yes_or_no(&self, question: &str) -> Result<bool> {
        Ok(matches!(self.prompt(question, "y/N")?.as_str(), "y" | "yes"))
    }

    /// Prompts with `question` and its `choices`, and returns the answer in lower case.
    pub(crate) fn prompt(&self, question: &str, choices: &str) -> Result<String> {
        print_to_stderr(|buf| {
            _ = buf.push_styled(BOLD, question).push(format_args!(" [{choices}] "))
        });
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).path_context("read", "the terminal")?;
        if !answer.ends_with('\n') {
            print_to_stderr(StyledText::end_line);
        }
        Ok(answer.trim().to_lowercase())
    }

    /// Creates a progress spinner, which is cleared on drop.
    pub(crate) fn new_progress(&self) -> Progress {
        Progress::new(!self.json && !self.quiet && !self.is_logging && io::stderr().is_terminal())
    }
}

/// Prints `label`, and reads a line from the terminal without echoing it.
pub(crate) fn prompt_without_echo(label: &str) -> Result<String> {
    let terminal = console::Term::stderr();
    let input =
        terminal.write_str(&format!("{label}: ")).and_then(|()| terminal.read_secure_line());
    input.path_context("read", "the terminal")
}

fn print_to_stderr(render: impl FnOnce(&mut StyledText)) {
    // A write error cannot be reported anywhere.
    let _ = StyledText::build(render).print(io::stderr().lock());
}

/// Escapes DEL and the C1 controls, which JSON leaves unescaped and terminals interpret.
fn escape_control_characters(json: &str) -> String {
    let mut text = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' => text += &format!("\\u{:04x}", c as u32),
            _ => text.push(c),
        }
    }
    text
}
