//! The systemd unit. No systemd runs it here.

use super::*;

#[test]
fn the_unit_verifies_is_hardened_and_its_command_serves() {
    let bed = bed("");
    let unit = std::fs::read_to_string(deploy("systemd/outgate.service")).unwrap();
    let file = bed.write("outgate.service", unit.replace("/usr/local/bin/outgate", "/bin/true"));
    // Outside the lab, whose /run lacks the directory that it wants.
    let analyze = |flags: &[&str]| std::process::Command::new("systemd-analyze").args(flags).arg(&file).run();
    let verified = analyze(&["verify"]);
    assert!(!verified.success().stderr.contains("outgate.service"), "{verified}");
    // systemd's measure of exposure, out of 100.
    analyze(&["security", "--offline=true", "--threshold=15"]).success();

    bed.overlay("/etc/outgate/policy.yaml", bed.read(POLICY));
    let command = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    let proxy = Proxy::of(&bed, &mut bed.outgate(&command.split(' ').skip(1).collect::<Vec<_>>()));
    proxy.tunnel(ECHO).echoes();
    proxy.stop();
}
