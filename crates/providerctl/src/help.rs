//! Groups the commands of the top-level `--help` by task.

use std::fmt::Write;

use clap::{Command, builder::StyledStr};

/// The first command of each group, and the group's heading. A group ends where the next starts.
const GROUPS: [(&str, &str); 6] = [
    ("add", "Daily commands"),
    ("init", "Setup commands"),
    ("show", "Inspection and repair commands"),
    ("watch", "Daemon commands"),
    ("validate", "Publishing and trust commands"),
    ("provider", "Other commands"),
];

/// Returns `root` with one help section for each group, in place of clap's single list.
pub(crate) fn group_commands(root: Command) -> Command {
    let visible_commands: Vec<_> =
        root.get_subcommands().filter(|command| !command.is_hide_set()).collect();
    let find_heading = |command: &Command| {
        GROUPS.iter().find(|(first, _)| *first == command.get_name()).map(|(_, heading)| *heading)
    };
    let header = root.get_styles().get_header();
    let mut template = StyledStr::from("{about-with-newline}\n{usage-heading} {usage}\n\n");
    for group in visible_commands.chunk_by(|_, next| find_heading(next).is_none()) {
        let heading = find_heading(group[0]).unwrap_or("Commands");
        let rows = Command::new("group")
            .disable_help_subcommand(true)
            .max_term_width(110)
            .help_template("{subcommands}")
            .subcommands(group.iter().map(|&command| command.clone()))
            .render_help();
        let _ = writeln!(template, "{header}{heading}:{header:#}\n{}", rows.ansi());
    }
    template.push_str("{all-args}{after-help}");
    root.help_template(template)
        .override_usage("providerctl [OPTIONS] <COMMAND>")
        .mut_subcommands(|command| command.hide(true))
}
