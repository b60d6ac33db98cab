//! Maven, which ignores proxy variables.

use std::path::Path;

use outgate_lab::{CA_BUNDLE, Request, Response};

use crate::support::{Bed, Denials, real_path, rule};

/// A build extension is the one kind of jar that Maven fetches with no plugin.
const POM: &str = "<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.example</groupId> <artifactId>app</artifactId> <version>1</version>
  <pluginRepositories>
    <pluginRepository> <id>central</id> <url>https://repo.example.com/</url> </pluginRepository>
  </pluginRepositories>
  <build><extensions>
    <extension> <groupId>com.example</groupId> <artifactId>widget</artifactId> <version>1</version> </extension>
  </extensions></build>
</project>";

const EMPTY_JAR: &[u8; 22] = b"PK\x05\x06\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

/// A repository in which every artifact exists, and is empty.
fn repository(request: &Request) -> Response {
    match &request.path.split('/').skip(1).collect::<Vec<_>>()[..] {
        [.., file] if file.ends_with(".jar") => Response::ok(EMPTY_JAR),
        [group @ .., artifact, version, file] if file.ends_with(".pom") => Response::ok(format!(
            "<project><modelVersion>4.0.0</modelVersion><groupId>{}</groupId>\
            <artifactId>{artifact}</artifactId><version>{version}</version></project>",
            group.join(".")
        )),
        _ => Response::not_found(),
    }
}

#[test]
fn maven_fetches_a_jar_and_is_logged_as_java() {
    let bed = Bed::new();
    let java = real_path("/usr/bin/java");
    bed.script_outside(&format!("keytool -importcert -noprompt -file {CA_BUNDLE} -storetype jks -keystore ../cacerts -storepass changeit"));
    let system_store = real_path(Path::new(&java).with_file_name("../lib/security/cacerts"));
    bed.overlay(system_store, std::fs::read(bed.home().join("cacerts")).unwrap());
    bed.https_with("10.20.0.5:443", repository);
    bed.dns().set("repo.example.com", &["10.20.0.5"]);
    bed.policy(&[rule("maven", "/usr/bin/java", &["host: repo.example.com, port: 443"])]);
    bed.write("pom.xml", POM);

    let script =
        "mvn --batch-mode --lax-checksums validate; cp ~/.m2/repository/com/example/widget/1/widget-1.jar .";
    bed.script_inside(&[], script).allowed();

    assert_eq!(bed.read("widget-1.jar").as_bytes(), EMPTY_JAR);
    bed.records()[0].has(&[("dst_endpoint.domain", "repo.example.com"), ("actor.process.file.path", &java)]);
}
