//! git against a server that stands for GitHub.

use crate::support::{Bed, Denials, Run, Side, listening};

#[test]
fn github_clones_and_only_github_write_pushes() {
    let bed = Bed::new();
    bed.add_address("140.82.112.3");
    bed.dns().set("github.com", &["140.82.112.3"]);
    let identity = bed.ca().issue("github.com");
    bed.write("certificate.pem", identity.certificate_pem());
    bed.write("key.pem", identity.key_pem());
    bed.program("site_upgrade.mjs");
    let _server = listening(bed.command_in(Side::World, "/usr/bin/node").arg(bed.program("site.mjs")));
    bed.script_outside(
        "git config --global user.name Lab; git config --global user.email lab@example.com
        git init -q ../git/repo; git -C ../git/repo commit -q --allow-empty -m first",
    );
    let branches = || bed.script_outside("git -C ../git/repo branch --list pushed");

    let clone = "git clone -q https://github.com/git/repo; git -C repo log --format=%s";
    assert_eq!(bed.script_inside(&["--preset", "github"], clone).allowed(), "first\n");

    let push = ["git", "-C", "repo", "push", "-q", "origin", "HEAD:refs/heads/pushed"];
    bed.sandbox(&["--preset", "github"], &push).run().failure().denial().reason_has("git-receive-pack");
    assert_eq!(branches(), "");
    bed.sandbox(&["--preset", "github", "--preset", "github-write"], &push).run().allowed();
    assert_eq!(branches().trim(), "pushed");
}
