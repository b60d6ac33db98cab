//! Help, completions, the manual page and colour.

use crate::support::*;

/// The words of every command, as the help lists them.
fn commands(bed: &Bed, words: Vec<String>) -> Vec<(String, String)> {
    let help = bed.outgate(&[]).args(&words).arg("--help").run().success().stdout.clone();
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .map_while(|line| line.split_whitespace().next());
    let below = listed
        .filter(|name| *name != "help")
        .flat_map(|name| commands(bed, [&words[..], &[name.into()]].concat()));
    below.collect::<Vec<_>>().into_iter().chain([(words.join(" "), help.clone())]).collect()
}

#[test]
fn every_command_has_an_example_and_a_place_in_the_manual() {
    let bed = Bed::new();
    let manual = bed.outgate(&["man"]).run().success().stdout.clone();
    assert!(manual.contains(r"[\-\-policy\ <FILE>]..."), "a synopsis lacks the value of a flag: {manual}");
    let commands = commands(&bed, Vec::new());
    assert!(commands.len() > 15);
    for (command, help) in commands {
        let examples = help.split_once("\nExample").map_or("", |(_, examples)| examples);
        assert!(examples.contains(&format!("outgate {command}")), "{command}: {help}");
        assert!(
            command.is_empty() || manual.contains(&format!(".SH \"OUTGATE {}\"", command.to_uppercase()))
        );
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let bed = Bed::new();
    let script = r#"source <(outgate completions bash)
        try() { COMP_WORDS=(outgate "$@"); COMP_CWORD=$#; _outgate outgate "${!#}" "${COMP_WORDS[$#-1]}"; echo "${COMPREPLY[@]}"; }
        try doc; try run --ssh"#;
    assert_eq!(bed.command("bash").args(["-c", script]).run().success().stdout, "doctor\n--ssh-agent\n");
}

#[test]
fn colour_is_for_terminals_and_obeys_no_color() {
    let bed = Bed::new();
    bed.write("bad.yaml", "version: 7\n");
    let mut terminal = Terminal::open(&bed);
    for command in
        ["outgate run -- curl -s http://10.20.0.5", "outgate run --policy bad.yaml true", "outgate --help"]
    {
        assert!(terminal.run(&format!("env -u NO_COLOR {command}")).contains("\x1b["), "{command}");
        assert!(!terminal.run(&format!("NO_COLOR=1 {command}")).contains('\x1b'), "{command}");
        assert!(
            !terminal.run(&format!("env -u NO_COLOR {command} 2>&1 | cat")).contains('\x1b'),
            "{command}"
        );
    }
}
