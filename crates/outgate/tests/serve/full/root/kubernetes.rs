//! The manifests, as a real API server takes them. No kubelet or network plugin runs.

use std::process::Command;

use serde_json::Value;

use super::container::{bind, configuration, runc};
use super::*;

fn kubectl(bed: &Bed, arguments: &str) -> Command {
    let mut kubectl = bed.command("kubectl");
    kubectl.args([
        "--server=https://127.0.0.1:6443",
        "--certificate-authority=api/apiserver.crt",
        "--token",
        TOKEN,
    ]);
    kubectl.arg("--warnings-as-errors").args(arguments.split(' '));
    kubectl
}

fn start_api_server(bed: &Bed) -> [Running; 2] {
    for name in ["etcd", "kube-apiserver", "kubectl"] {
        bed.install(dev_tools().join("kubernetes/bin").join(name), name);
    }
    bed.write("users.csv", format!("{TOKEN},admin,1,system:masters\n"));
    let flags = "--etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --cert-dir=api --token-auth-file=users.csv \
        --service-account-issuer=lab --service-account-key-file=ca.crt --service-account-signing-key-file=ca.key \
        --service-cluster-ip-range=10.96.0.0/16 --disable-admission-plugins=ServiceAccount";
    let servers = [bed.command("etcd").start(), bed.command("kube-apiserver").args(flags.split(' ')).start()];
    eventually("the API server", || {
        kubectl(bed, "get namespace default").run().status.success().then_some(())
    });
    servers
}

#[test]
fn the_api_server_takes_the_manifests_and_the_deployment_serves() {
    let bed = Bed::new();
    make_ca(&bed, P256, "");
    let _servers = start_api_server(&bed);
    let manifests = bed.expose(deploy("kubernetes"), "manifests").display().to_string();
    for what in [format!("--kustomize={manifests}/base"), format!("--filename={manifests}/examples")] {
        kubectl(&bed, &format!("apply --validate=strict {what}")).run().success();
    }
    let get = |what| -> Value {
        serde_json::from_str(&kubectl(&bed, &format!("get --output=json {what}")).run().success().stdout)
            .unwrap()
    };
    let template = get("--namespace=outgate deployment outgate")["spec"]["template"].take();
    let (pod, labels) = (&template["spec"], &template["metadata"]["labels"]);
    let container = &pod["containers"][0];
    let port = |name: &Value| {
        container["ports"].as_array().unwrap().iter().find(|port| port["name"] == *name).unwrap()["containerPort"].clone()
    };

    // Everything that selects the proxy finds it, and the agents have that one way out.
    let service = get("--namespace=outgate service outgate")["spec"].take();
    let proxy_port = port(&service["ports"][0]["targetPort"]);
    let way_out = get("--namespace=agents networkpolicy only-through-outgate")["spec"]["egress"].take();
    let peer = serde_json::json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "outgate"}},
        "podSelector": {"matchLabels": labels},
    });
    assert_eq!(
        way_out,
        serde_json::json!([{"to": [peer], "ports": [{"protocol": "TCP", "port": proxy_port}]}])
    );
    assert_eq!(service["selector"], *labels);
    assert_eq!(get("--namespace=outgate pdb outgate")["spec"]["selector"]["matchLabels"], *labels);
    assert_eq!(
        get("--namespace=outgate networkpolicy outgate")["spec"]["podSelector"]["matchLabels"],
        *labels
    );

    let arguments: Vec<_> =
        container["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    let drain = arguments
        .iter()
        .filter_map(|word| word.strip_prefix("--drain-")?.split('=').nth(1)?.parse::<u64>().ok());
    let drain: Vec<_> = drain.collect();
    assert!(drain.len() == 2 && drain[0] + drain[1] < pod["terminationGracePeriodSeconds"].as_u64().unwrap());

    // The Deployment's own arguments, user and mounts.
    let map = get(&format!(
        "--namespace=outgate configmap {}",
        pod["volumes"][0]["configMap"]["name"].as_str().unwrap()
    ));
    assert_eq!(map["metadata"]["name"], "outgate-policy");
    project_volume(&bed, "policy", &[(POLICY, map["data"][POLICY].as_str().unwrap())]);
    project_volume(&bed, "tokens", &[("agents", TOKEN)]);
    project_volume(&bed, "ca", &[("tls.crt", &bed.read("ca.crt")), ("tls.key", &bed.read("ca.key"))]);
    let uid = pod["securityContext"]["runAsUser"].as_u64().unwrap();
    let mut configuration = configuration(&bed, uid, &[&["/usr/local/bin/outgate"], &arguments[..]].concat());
    for mount in container["volumeMounts"].as_array().unwrap() {
        let [name, at] = ["name", "mountPath"].map(|key| mount[key].as_str().unwrap());
        configuration["mounts"].as_array_mut().unwrap().push(bind(bed.project().join(name), at, "ro"));
    }
    let proxy = Proxy::of(&bed, &mut runc(&bed, &configuration));
    assert_eq!(proxy.address, format!("127.0.0.1:{proxy_port}"));
    for probe in ["readinessProbe", "livenessProbe"].map(|probe| &container[probe]["httpGet"]) {
        assert_eq!(proxy.admin, format!("127.0.0.1:{}", port(&probe["port"])));
        assert!(proxy.get(probe["path"].as_str().unwrap()).starts_with("HTTP/1.1 200"));
    }
    bed.dns().set("mcp-internal.corp.example.com", &[IP]);
    bed.https("10.0.1.42:8443");
    proxy
        .curl(&format!("-Uagents:{TOKEN} https://mcp-internal.corp.example.com:8443/"))
        .success()
        .stdout_has("hello");
    project_volume(&bed, "policy", &[(POLICY, "version: 1\n")]);
    proxy.process.wait_for_stderr("reloaded and is in force");
    assert_eq!(proxy.try_tunnel("mcp-internal.corp.example.com:8443", TOKEN).0, 403);
    proxy.stop().stderr_has("draining");
}
