//! The mounts and Landlock each confine files without the other.

use crate::support::*;

#[test]
fn every_mount_is_as_closed_as_its_use_allows() {
    let bed = Bed::new();
    bed.mkdir("../docs");
    let table = bed.script_inside(&["--read", "../docs"], "cut -d' ' -f5,6 /proc/self/mountinfo");
    let mounts: Vec<_> = table.success().stdout.lines().filter_map(|line| line.split_once(' ')).collect();
    let (home, project) = (real_path(bed.home()), real_path(bed.project()));
    let writable = ["/tmp", "/var/tmp", "/run", "/dev/shm", "/dev/pts", "/proc", &home, &project];
    for (at, options) in &mounts {
        let has = |wanted| options.split(',').any(|option| option == wanted);
        assert!(has("nosuid"), "{at} {options}");
        assert!(has("nodev") || at.starts_with("/dev/") && *at != "/dev/shm", "{at} {options}");
        assert!(has("ro") || writable.contains(at), "{at} {options}");
    }
    // A second root would be the host's.
    for wanted in ["/", "/proc/sys", &format!("{home}/docs")] {
        assert_eq!(mounts.iter().filter(|(at, _)| *at == wanted).count(), 1, "{wanted}: {table}");
    }
}

#[test]
fn mounts_alone_confine_files_where_landlock_is_left_out() {
    let bed = Bed::new();
    bed.write("../docs/page", "kept");
    bed.write("../secret", "secret");
    let secret = real_path(bed.home().join("secret"));
    let script = format!(
        "echo > ../docs/page; touch ../docs/new /dev/new; cat /..{secret} /proc/1/root{secret}; ls /dev/new ../docs"
    );
    let mut run = bed.sandbox(&["--read", "../docs"], &["sh", "-c", &script]);
    assert_eq!(run.env("OUTGATE_LANDLOCK_ABI", KERNELS[2]).run().stdout, "../docs:\npage\n");
    assert_eq!(bed.read("../docs/page"), "kept");
}

#[test]
fn an_output_file_cannot_be_read_through_proc() {
    let bed = Bed::new();
    for kernel in &KERNELS[..2] {
        bed.write("../history", "secret");
        let run =
            format!("OUTGATE_LANDLOCK_ABI={kernel} outgate run -- cat /dev/stderr 2>> ../history || true");
        assert_eq!(bed.script_outside(&run), "");
        assert!(bed.read("../history").contains("Permission denied"));
    }
}
