//! A real container on the lab's network, started by runc: read-only, with no root and no capabilities.

use std::process::Command;

use serde_json::{Value, json};

use super::*;

/// An OCI configuration, for a test to change before [`runc`] starts it. outgate is where the image has it.
pub fn configuration(bed: &Bed, uid: u64, command: &[&str]) -> Value {
    let mut mounts = vec![
        json!({"destination": "/proc", "type": "proc", "source": "proc"}),
        json!({"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]}),
        json!({"destination": "/dev/pts", "type": "devpts", "source": "devpts", "options": ["newinstance"]}),
        bind(bed.mkdir("../tmp"), "/tmp", "rw"),
    ];
    let system = [
        "/usr/bin",
        "/usr/lib",
        "/bin",
        "/lib",
        "/lib64",
        "/etc/ssl",
        "/etc/resolv.conf",
        "/etc/nsswitch.conf",
    ];
    mounts.extend(system.iter().filter(|path| Path::new(path).exists()).map(|path| bind(path, path, "ro")));
    mounts.push(bind(bed.binary(), "/usr/local/bin/outgate", "ro"));
    json!({
        "ociVersion": "1.0.2",
        "root": {"path": bed.mkdir("../root"), "readonly": true},
        "process": {
            "args": command,
            "cwd": "/",
            "env": ["PATH=/usr/local/bin:/usr/bin:/bin", "HOME=/tmp/home"],
            "user": {"uid": uid, "gid": uid},
            "capabilities": {},
            "noNewPrivileges": true,
        },
        "mounts": mounts,
        "linux": {"namespaces": (["mount", "pid", "ipc", "uts"].map(|kind| json!({"type": kind})))},
    })
}

/// Adds what `hostUsers: false` gives a pod. The lab's user keeps its id, and so its files.
pub fn add_user_namespace(bed: &Bed, configuration: &mut Value) {
    configuration["linux"]["namespaces"].as_array_mut().unwrap().push(json!({"type": "user"}));
    for (map, id) in [("uidMappings", bed.uid()), ("gidMappings", bed.gid())] {
        let [root, own] = [(0, id + 1), (id, id)]
            .map(|(inner, host)| json!({"containerID": inner, "hostID": host, "size": 1}));
        configuration["linux"][map] = json!([root, own]);
    }
}

pub fn bind(source: impl AsRef<Path>, destination: &str, access: &str) -> Value {
    json!({"destination": destination, "type": "bind", "source": source.as_ref(), "options": ["rbind", access]})
}

pub fn runc(bed: &Bed, configuration: &Value) -> Command {
    bed.write("../bundle/config.json", configuration.to_string());
    let mut runtime = bed.root_command("runc");
    runtime.arg("--root").arg(bed.mkdir("../containers"));
    runtime.args(["run", "--no-new-keyring", "--bundle=../bundle"]);
    // The name is also that of a control group, which all labs share.
    runtime.arg(bed.home().parent().and_then(Path::file_name).expect("the lab has a directory"));
    runtime
}
