//! Shell completions and the manual page, both made from the definitions of the commands.

use anyhow::Result;
use clap::{Arg, ArgAction, Command};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::output::out;

#[derive(clap::Args)]
pub struct Flags {
    /// The shell to complete for
    shell: Shell,
}

pub fn completions(flags: &Flags, mut outgate: Command) -> u8 {
    let mut script = Vec::new();
    clap_complete::generate(flags.shell, &mut outgate, "outgate", &mut script);
    out(String::from_utf8_lossy(&script));
    0
}

/// One page, with a section for each command.
pub fn man(outgate: Command) -> Result<u8> {
    let mut outgate = outgate.disable_help_subcommand(true);
    outgate.build();
    let (mut page, top) = (Vec::new(), Man::new(outgate.clone()));
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    let mut page = String::from_utf8(page)?;
    outgate.get_subcommands().try_for_each(|command| describe(command, &mut page))?;
    out(
        page + ".SH FILES\n/etc/outgate/settings.yaml\n.br\n/etc/outgate/guardrails.d\n.br\n~/.config/outgate/settings.yaml\n.br\n~/.local/state/outgate\n.SH \"SEE ALSO\"\n/usr/share/doc/outgate\n"
    );
    Ok(0)
}

fn describe(command: &Command, page: &mut String) -> Result<()> {
    let (mut parts, man) = (Vec::new(), Man::new(command.clone()));
    man.render_description_section(&mut parts)?;
    parts.extend(synopsis(command).bytes());
    man.render_options_section(&mut parts)?;
    man.render_extra_section(&mut parts)?;
    *page += &format!(".SH \"{}\"\n", command.get_bin_name().unwrap_or(command.get_name()).to_uppercase());
    let is_kept = |line: &&str| !line.starts_with(".ie ") && !line.starts_with(".el ");
    for line in String::from_utf8(parts)?.lines().filter(is_kept) {
        *page += if line.starts_with(".SH") { ".PP" } else { line };
        page.push('\n');
    }
    command.get_subcommands().try_for_each(|inner| describe(inner, page))
}

/// The library's own leaves out the values of flags.
fn synopsis(command: &Command) -> String {
    let word = |argument: &Arg| {
        let is_repeatable = !argument.is_positional() && matches!(argument.get_action(), ArgAction::Append);
        match argument.is_positional() || argument.is_required_set() {
            true => argument.to_string(),
            false => format!("[{argument}]{}", if is_repeatable { "..." } else { "" }),
        }
    };
    let flags = command.get_arguments().filter(|it| !it.is_positional() && !it.is_hide_set());
    let words = flags.chain(command.get_positionals()).map(word);
    // A line may break between flags, but not inside one.
    let words = words.chain(command.has_subcommands().then(|| "<COMMAND>".into()));
    let words: Vec<_> =
        words.map(|word| format!(r"\%{}", word.replace('-', r"\-").replace(' ', r"\ "))).collect();
    format!(".PP\n.na\n\\fB{}\\fR {}\n.ad\n", command.get_bin_name().unwrap_or_default(), words.join(" "))
}
