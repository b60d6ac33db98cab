//! SigV4, with botocore as the client and as the server's own signer.

use crate::support::*;

const KEYS: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "AKIDLABEXAMPLE000000"),
    ("AWS_SECRET_ACCESS_KEY", "lab/secret+key0123456789"),
    ("AWS_SESSION_TOKEN", "lab-session/token=="),
];
const S3: &str = "files.s3.eu-west-1.amazonaws.com";
const DYNAMODB: &str = "dynamodb.eu-west-1.amazonaws.com";

#[test]
fn botocore_signs_with_placeholders_and_the_server_finds_the_real_signature() {
    let bed = Bed::new();
    let libraries = bed.python_libraries();
    let servers = [(S3, "93.184.216.34"), (DYNAMODB, "93.184.216.35")].map(|(host, ip)| {
        listening(bed.python_site("aws_server.py", host, ip, 443).envs(KEYS).env("PYTHONPATH", &libraries))
    });
    let endpoint = |host, service| {
        format!("host: {host}, port: 443, credential_signing: sigv4, signing_service: {service}")
    };
    bed.policy(&[rule("aws", ANY_PROGRAM, &[&endpoint(S3, "s3"), &endpoint(DYNAMODB, "dynamodb")])]);
    let secrets = KEYS.map(|(name, _)| [S3, DYNAMODB].map(|host| format!("--secret={name}@{host}")));
    let mut flags = vec!["--read", &libraries, "--env", "PYTHONPATH"];
    flags.extend(secrets.as_flattened().iter().map(String::as_str));

    let script = format!(
        "env; {PYTHON} {}; curl -fsS -d '{{}}' 'https://{DYNAMODB}/?b=2&a=x%20y'",
        bed.program("aws_client.py")
    );
    let outcome = bed.sandbox(&flags, &["sh", "-ec", &script]).envs(KEYS).env("PYTHONPATH", &libraries).run();
    assert!(KEYS.iter().all(|(_, value)| !outcome.allowed().contains(value)));
    bed.curl(&format!("https://{S3}/unsigned")).stdout_has("no --secret is bound");

    let [s3, dynamodb] = servers.map(printed);
    assert_eq!(s3[0], "PUT /a%20b/%C3%BC%2B1.txt eu-west-1 s3 valid");
    assert!(s3.len() == 2 && s3[1].starts_with("GET /a//b.txt?") && s3[1].ends_with(" valid"), "{s3:?}");
    assert_eq!(dynamodb, ["POST / eu-west-1 dynamodb valid", "POST /?b=2&a=x%20y eu-west-1 dynamodb valid"]);
}
