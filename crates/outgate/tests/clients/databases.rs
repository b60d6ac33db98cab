//! Protocols that are not HTTP, some of which the server opens.

use std::io::{Read, Write};

use crate::machine_says;
use crate::support::{Bed, Denials, PYTHON, Run, Running, Side, rule};

fn start_postgres(bed: &Bed, ip: &str) -> Running {
    let programs = machine_says("ls -d /usr/lib/postgresql/*/bin/initdb | tail -n 1 | xargs dirname");
    bed.script_outside(&format!("{programs}/initdb --no-sync --pgdata ../data"));
    let identity = bed.ca().issue("db.example.com");
    bed.write("../data/server.crt", identity.certificate_pem());
    bed.write_with_mode("../data/server.key", identity.key_pem(), 0o600);
    bed.write("../data/pg_hba.conf", "host all all all trust\n");
    let settings = "ssl = on\nunix_socket_directories = ''\ndynamic_shared_memory_type = sysv\nfsync = off\n";
    bed.write("../data/postgresql.conf", format!("listen_addresses = '{ip}'\n{settings}"));
    bed.add_address(ip);
    let postgres =
        bed.command_in(Side::World, format!("{programs}/postgres")).args(["-D", "../data"]).start();
    postgres.wait_for_stderr("ready to accept connections");
    postgres
}

#[test]
fn psql_gets_rows_in_clear_and_over_verified_tls() {
    let bed = Bed::new();
    let _postgres = start_postgres(&bed, "10.20.0.5");
    bed.dns().set("db.example.com", &["10.20.0.5"]);
    bed.policy(&[rule("db", "/usr/lib/postgresql/*/bin/psql", &["host: db.example.com, port: 5432"])]);

    for (mode, row) in [("disable", "42|f\n"), ("verify-full", "42|t\n")] {
        let server = format!(
            "host=db.example.com dbname=postgres sslmode={mode} sslrootcert={}",
            outgate_lab::CA_BUNDLE
        );
        let query = "select 6 * 7, ssl from pg_stat_ssl where pid = pg_backend_pid()";
        assert_eq!(bed.inside(&["psql", &server, "-Atc", query]).allowed(), row);
        bed.record().has(&[("dst_endpoint.domain", "db.example.com"), ("actor.process.name", "psql")]);
    }
}

#[test]
fn a_greeting_reaches_a_client_that_has_sent_nothing() {
    let bed = Bed::new();
    bed.tcp("10.20.0.5:3306", |mut stream| {
        stream.write_all(b"8.0.0 ready\n")?;
        stream.read(&mut [0]).map(drop)
    });
    bed.dns().set("db.example.com", &["10.20.0.5"]);
    bed.policy(&[rule("db", PYTHON, &["host: db.example.com, port: 3306"])]);

    let client = bed.inside(&[PYTHON, bed.program("greeting.py"), "db.example.com", "3306"]);
    assert_eq!(client.allowed(), "8.0.0 ready\n");
}
