//! The narrowest fix for each way that setting up a sandbox can fail.

use std::io::ErrorKind;

use outgate_audit::inert;
use outgate_sandbox::{Error, Kernel, Step};

use super::surroundings::Surroundings;

const CONTAINER: &str = "\
Docker's and Kubernetes' defaults block user namespaces, mounts and a fresh /proc. No capability is needed;
start the container as a non-root user, with the profile in outgate's deploy/seccomp:

  --security-opt seccomp=outgate-run.json --security-opt apparmor=unconfined --security-opt systempaths=unconfined

In a pod, that is a Localhost seccomp profile, Unconfined AppArmor, `hostUsers: false` and `procMount: Unmasked`.
Where those are not yours to set, put `outgate serve` between the container and the network. See docs/ci.md.";

const SECCOMP: &str = "\
A seccomp filter already applies to outgate, from a container runtime or a systemd unit (RestrictNamespaces=,
SystemCallFilter=). It must allow user namespaces, the mount calls, seccomp, Landlock, pidfd_getfd and
process_vm_readv.";

const YAMA: &str = "\
outgate reads the address of each `connect` from the calling process, which Yama forbids at
kernel.yama.ptrace_scope = 3. Set it to 2 or lower in /etc/sysctl.d and reboot; 3 cannot be lowered while running.";

const LANDLOCK: &str = "\
The kernel needs CONFIG_SECURITY_LANDLOCK, and `landlock` must be among the modules in /sys/kernel/security/lsm.
If it is not, add it to the `lsm=` list on the kernel command line and reboot.";

const WSL: &str = "\
outgate needs WSL 2 with a current kernel. In Windows, run `wsl --set-version DISTRIBUTION 2`, then
`wsl --update` and `wsl --shutdown`.";

const OLD_KERNEL: &str = "outgate needs Linux 5.15 or later. Upgrade the kernel.";
const NESTED: &str =
    "This is already an outgate sandbox, and sandboxes do not nest. Run the command directly.";

const DISABLED: &str = "\
Unprivileged user namespaces are switched off. Switch them on:

  sudo sysctl kernel.unprivileged_userns_clone=1";

const NONE_LEFT: &str = "\
This user may not create any more namespaces. Raise the limit:

  sudo sysctl user.max_user_namespaces=15000";

const AS_ROOT: &str = "\
Started by root, outgate runs the command as an unprivileged user, who reaches writable paths through idmapped
mounts. overlayfs, NFS and tmpfs before Linux 6.3 do not have them. Start outgate as an ordinary user, or move the
directory to ext4, XFS or Btrfs.";

const NO_USER: &str = "\
The command would keep root's access to files. Start outgate as an ordinary user, or in a user namespace that also
maps uid and gid 65534.";

const STATE: &str = "Set XDG_STATE_HOME to a directory that you can write.";

/// What to do about an error, if the error does not say so itself.
pub fn fix(error: &Error) -> Option<String> {
    let Error::Step { step, source, .. } = error else { return None };
    Some(fixes(*step, source.kind(), &Surroundings::detect()).join("\n\n")).filter(|fix| !fix.is_empty())
}

fn fixes(step: Step, cause: ErrorKind, here: &Surroundings) -> Vec<String> {
    let one = |fix: &str| vec![fix.to_owned()];
    let is_refused = cause == ErrorKind::PermissionDenied;
    match step {
        Step::Home => one(STATE),
        Step::Resolve | Step::Supervise => Vec::new(),
        _ if here.in_outgate => one(NESTED),
        Step::Account => one(NO_USER),
        Step::IdmappedMount => one(AS_ROOT),
        _ if here.is_wsl() && (!here.kernel_is_supported() || step == Step::Landlock) => one(WSL),
        _ if !here.kernel_is_supported() => one(OLD_KERNEL),
        Step::Landlock => one(LANDLOCK),
        Step::Namespaces if cause == ErrorKind::StorageFull || here.no_user_namespaces_left => one(NONE_LEFT),
        Step::Namespaces if here.user_namespaces_disabled => one(DISABLED),
        Step::Inspect if here.yama_forbids => one(YAMA),
        Step::Proc => one(CONTAINER),
        // The sandbox's network is set up through /proc/sys.
        Step::Network if cause == ErrorKind::ReadOnlyFilesystem => one(CONTAINER),
        _ if !is_refused && cause != ErrorKind::Unsupported => Vec::new(),
        _ => {
            let filter =
                if here.in_container { Some(CONTAINER) } else { here.has_seccomp_filter.then_some(SECCOMP) };
            let other = match step {
                Step::Seccomp => None,
                Step::Inspect if !here.apparmor_restricts => Some(YAMA.to_owned()),
                _ => Some(apparmor(here)),
            };
            filter.map(str::to_owned).into_iter().chain(other).collect()
        }
    }
}

/// The fixes that this machine's settings call for, whichever step fails first.
pub fn certain(here: &Surroundings) -> impl Iterator<Item = String> {
    let settings = [
        (Kernel::detect().landlock < 1 && !here.is_wsl(), LANDLOCK),
        (here.user_namespaces_disabled, DISABLED),
        (here.no_user_namespaces_left, NONE_LEFT),
        (here.yama_forbids, YAMA),
    ];
    settings.into_iter().filter(|(applies, _)| *applies).map(|(_, fix)| fix.to_owned())
}

fn apparmor(here: &Surroundings) -> String {
    let cause = match here.apparmor_restricts {
        true => "AppArmor withholds privileges in user namespaces from programs without a profile",
        false => {
            "On a host, the usual cause is AppArmor's limit on user namespaces, as in Ubuntu 24.04 and later"
        }
    };
    let profile = apparmor_profile()
        .lines()
        .map(|line| format!("  {line}").trim_end().to_owned() + "\n")
        .collect::<String>();
    format!(
        "{cause}.\nThis profile lifts the limit for outgate alone. The sandbox still cannot create user namespaces.\n\n\
         {profile}\nInstall it with:\n\n  \
         outgate doctor --apparmor-profile | sudo tee /etc/apparmor.d/outgate\n  \
         sudo apparmor_parser --replace /etc/apparmor.d/outgate"
    )
}

pub fn apparmor_profile() -> String {
    let binary = std::env::current_exe().unwrap_or_else(|_| "/usr/bin/outgate".into());
    let mut path = String::new();
    for c in inert(&binary.to_string_lossy()).chars() {
        // AppArmor reads these as a pattern, a variable or the end of the path.
        path.extend(r#"\"*?[]{}^@"#.contains(c).then_some('\\').into_iter().chain([c]));
    }
    format!(
        "abi <abi/4.0>,\ninclude <tunables/global>\n\nprofile outgate \"{path}\" flags=(unconfined) {{\n  userns,\n}}\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fix_for(step: Step, change: fn(&mut Surroundings)) -> String {
        let mut here = Surroundings {
            release: "6.8.0-51-generic".into(),
            apparmor_restricts: false,
            user_namespaces_disabled: false,
            no_user_namespaces_left: false,
            yama_forbids: false,
            in_container: false,
            has_seccomp_filter: false,
            in_outgate: false,
        };
        change(&mut here);
        fixes(step, ErrorKind::PermissionDenied, &here).concat()
    }

    #[test]
    fn each_kind_of_machine_gets_its_own_fix() {
        assert!(fix_for(Step::Privileges, |here| here.apparmor_restricts = true).contains("userns,"));
        assert!(fix_for(Step::Namespaces, |here| here.in_container = true).starts_with(CONTAINER));
        assert_eq!(fix_for(Step::Namespaces, |here| here.user_namespaces_disabled = true), DISABLED);
        assert_eq!(fix_for(Step::Inspect, |here| here.yama_forbids = true), YAMA);
        assert_eq!(fix_for(Step::Namespaces, |here| here.release = "4.4.0-19041-Microsoft".into()), WSL);
        assert_eq!(fix_for(Step::Landlock, |here| here.release = "5.10.0-33-amd64".into()), OLD_KERNEL);
        assert_eq!(fix_for(Step::Landlock, |_| ()), LANDLOCK);
    }
}
