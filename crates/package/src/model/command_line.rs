//! Splits a server's `command` that contains a whole command line, such as `npx -y server`.

use std::mem;

use diagnostics::Diagnostic;

use crate::{Piece, Server, Template, Transport, Variable};

const SHELL_OPERATORS: [&str; 8] = ["&&", "||", "|", ";", "&", "<", ">", ">>"];

impl Server {
    /// Moves the arguments in `command` to the front of `args`. A path with spaces is not split.
    ///
    /// `is_file` returns `true` if a path is a file, which resolves ambiguous commands.
    pub fn split_command(&mut self, is_file: impl Fn(&Template) -> bool) -> Result<(), Diagnostic> {
        let Transport::Stdio { command, args, .. } = &mut self.transport else { return Ok(()) };
        let text = command.to_string();
        if !text.contains(char::is_whitespace) || is_file(command) {
            return Ok(());
        }
        let mut tokens = split_into_words(command);
        let first_token = text.split_whitespace().next().unwrap_or_default();
        let is_assignment =
            first_token.split_once('=').is_some_and(|pair| Variable::is_name(pair.0));
        if first_token.contains(['/', '\\'])
            && !first_token.starts_with(['"', '\''])
            && !is_assignment
        {
            let Some(tokens) = &mut tokens else { return Ok(()) };
            if !tokens.first().is_some_and(&is_file) {
                // The path extends to the first token that cannot be part of it.
                let Some(continuation_count) = tokens.iter().skip(1).position(starts_argument)
                else {
                    return Ok(());
                };
                let continuations: Vec<_> = tokens.drain(1..continuation_count + 1).collect();
                for token in continuations {
                    tokens[0].push(Piece::Literal(" ".into()));
                    token.0.into_iter().for_each(|piece| tokens[0].push(piece));
                }
            }
        }
        let mut tokens = tokens.ok_or_else(|| {
            Diagnostic::error("`command` has an unclosed quote")
                .hint("put the program in `command`, and each argument in `args`")
        })?;
        if tokens.iter().any(|token| SHELL_OPERATORS.contains(&token.to_string().as_str())) {
            return Err(Diagnostic::error("`command` has a shell operator, but no shell runs it")
                .hint("set `command` to `sh`, and `args` to `-c` and the command line"));
        }
        if is_assignment {
            return Err(Diagnostic::error("`command` starts with a variable assignment")
                .hint("move the variable to `env`"));
        }
        if !tokens.is_empty() {
            *command = tokens.remove(0);
            args.splice(0..0, tokens);
        }
        Ok(())
    }
}

/// Returns `true` if `token` is an option or starts a path, and so cannot continue a path.
fn starts_argument(token: &Template) -> bool {
    let text = token.to_string();
    text.len() > 1 && ["-", "/", "./", "../", "${"].iter().any(|prefix| text.starts_with(prefix))
}

/// Splits `template` at unquoted whitespace. Returns `None` if a quote is not closed.
fn split_into_words(template: &Template) -> Option<Vec<Template>> {
    let (mut tokens, mut token, mut open_quote) = (Vec::new(), Template::default(), None);
    for piece in &template.0 {
        let Piece::Literal(text) = piece else {
            token.push(piece.clone());
            continue;
        };
        let mut characters = text.chars().peekable();
        while let Some(mut character) = characters.next() {
            let is_escapable = |next: &char| *next == '"' || (*next == ' ' && open_quote.is_none());
            match character {
                '\\' if open_quote != Some('\'') => {
                    character = characters.next_if(is_escapable).unwrap_or(character);
                }
                '"' | '\'' if open_quote.is_none_or(|quote| quote == character) => {
                    open_quote = open_quote.xor(Some(character));
                    token.push(Piece::Literal(String::new()));
                    continue;
                }
                _ if character.is_whitespace() && open_quote.is_none() => {
                    tokens.extend(Some(mem::take(&mut token)).filter(|token| !token.0.is_empty()));
                    continue;
                }
                _ => {}
            }
            token.push(Piece::Literal(character.into()));
        }
    }
    tokens.extend(Some(token).filter(|token| !token.0.is_empty()));
    open_quote.is_none().then_some(tokens)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split_command_line(command: &str) -> Result<String, String> {
        let command = Template::parse(command).unwrap();
        let transport = Transport::Stdio { command, args: Vec::new(), env: Vec::new(), cwd: None };
        let mut server = Server::new(transport);
        let files = ["/usr/bin/node", "my tools/server", "/opt/a -b/server"];
        let result = server.split_command(|path| files.contains(&path.to_string().as_str()));
        let Transport::Stdio { command, args, .. } = server.transport else { unreachable!() };
        let tokens: Vec<_> = [command].iter().chain(&args).map(Template::to_string).collect();
        result.map(|()| tokens.join("|")).map_err(|error| error.message)
    }

    #[test]
    fn command_lines_are_split_and_paths_are_not() {
        let cases = [
            (" npx  -y x ", "npx|-y|x"),
            ("node dist/index.js", "node|dist/index.js"),
            ("/usr/bin/node server.js", "/usr/bin/node|server.js"),
            ("./absent --stdio", "./absent|--stdio"),
            ("run ${A:-x y} \"${B}/c d\" ''", "run|${A:-x y}|${B}/c d|"),
            ("'/opt/My App/x' a\\ b", "/opt/My App/x|a b"),
            ("sh -c 'a && b'", "sh|-c|a && b"),
            ("/opt/My App/server", "/opt/My App/server"),
            ("/opt/Bob's App - 2/server", "/opt/Bob's App - 2/server"),
            ("${HOME}/My App/server", "${HOME}/My App/server"),
            ("C:\\Program Files\\server.exe", "C:\\Program Files\\server.exe"),
            ("my tools/server", "my tools/server"),
            ("/opt/a -b/server", "/opt/a -b/server"),
            ("/opt/My App/server --stdio", "/opt/My App/server|--stdio"),
        ];
        for (command, expected) in cases {
            assert_eq!(split_command_line(command).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn shell_syntax_is_rejected() {
        for (command, expected) in
            [("cd x && y", "operator"), ("A=1 x", "assignment"), ("x 'y", "quote")]
        {
            assert!(split_command_line(command).unwrap_err().contains(expected), "{command}");
        }
    }
}
