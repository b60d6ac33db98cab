//! Facts about this kernel and container that explain a refusal.

use std::fs;
use std::path::Path;

pub struct Surroundings {
    pub release: String,
    pub apparmor_restricts: bool,
    pub user_namespaces_disabled: bool,
    pub no_user_namespaces_left: bool,
    pub yama_forbids: bool,
    pub in_container: bool,
    pub has_seccomp_filter: bool,
    pub in_outgate: bool,
}

impl Surroundings {
    pub fn detect() -> Surroundings {
        let setting = |name: &str| {
            fs::read_to_string(format!("/proc/sys/{name}")).unwrap_or_default().trim().to_owned()
        };
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let is_set = |variable| std::env::var_os(variable).is_some();
        Surroundings {
            release: setting("kernel/osrelease"),
            apparmor_restricts: setting("kernel/apparmor_restrict_unprivileged_userns") == "1",
            user_namespaces_disabled: setting("kernel/unprivileged_userns_clone") == "0",
            no_user_namespaces_left: setting("user/max_user_namespaces") == "0",
            yama_forbids: setting("kernel/yama/ptrace_scope") == "3",
            in_container: ["/.dockerenv", "/run/.containerenv"]
                .iter()
                .any(|marker| Path::new(marker).exists())
                || is_set("KUBERNETES_SERVICE_HOST"),
            has_seccomp_filter: status.lines().any(|line| line == "Seccomp:\t2"),
            in_outgate: is_set("OUTGATE_SANDBOX"),
        }
    }

    pub fn kernel_is_supported(&self) -> bool {
        let mut numbers = self.release.split(['.', '-']).map(|number| number.parse().unwrap_or(0u32));
        (numbers.next(), numbers.next()) >= (Some(5), Some(15))
    }

    pub fn is_wsl(&self) -> bool {
        self.release.to_lowercase().contains("microsoft")
    }

    pub fn remarks(&self) -> impl Iterator<Item = &'static str> {
        let remarks = [
            (self.apparmor_restricts, "AppArmor limits user namespaces to programs that have a profile"),
            (self.in_container, "this is a container"),
            (self.has_seccomp_filter, "a seccomp filter already applies to this process"),
            (self.is_wsl(), "this is WSL"),
        ];
        remarks.into_iter().filter_map(|(applies, remark)| applies.then_some(remark))
    }
}
