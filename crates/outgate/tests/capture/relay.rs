//! Bytes pass whole, ends and errors arrive as such, and a TLS hello must name an allowed host.

use std::io::{self, Read, Write};
use std::sync::mpsc;
use std::time::Duration;

use crate::support::*;
use crate::{ALLOW, HOST, bed, client};

#[test]
fn bulk_data_passes_both_ways_with_a_half_close() {
    let bed = bed();
    bed.echo("10.0.1.42:7000");
    assert_eq!(client(&bed, KERNELS[0], &["bulk_echo"]).allowed(), "True\n");
}

#[test]
fn what_was_sent_just_before_exit_still_arrives() {
    let bed = bed();
    let (sender, received) = mpsc::channel();
    bed.tcp("10.0.1.42:7000", move |mut stream| {
        std::thread::sleep(Duration::from_millis(300));
        sender.send(io::copy(&mut stream, &mut io::sink())?).map_err(io::Error::other)
    });
    client(&bed, KERNELS[0], &["send_and_exit"]).allowed();
    assert_eq!(received.recv_timeout(Duration::from_secs(10)), Ok(4 << 20));
}

#[test]
fn a_reset_arrives_as_a_reset_after_the_data() {
    let bed = bed();
    bed.tcp("10.0.1.42:7000", |mut stream| {
        stream.read_exact(&mut [0])?;
        stream.write_all(b"partial")?;
        // Closing with a byte unread resets the connection.
        std::thread::sleep(Duration::from_millis(100));
        Ok(())
    });
    assert_eq!(client(&bed, KERNELS[0], &["until_end"]).allowed(), "partial\nreset\n");
}

/// A server that echoes, and reports how much each connection carried.
fn counting_echo(bed: &Bed) -> mpsc::Receiver<u64> {
    let (sender, received) = mpsc::channel();
    bed.tcp("10.0.1.42:7000", move |stream| {
        let mut bytes = Vec::new();
        let _ = (&stream).read_to_end(&mut bytes);
        sender.send(bytes.len() as u64).map_err(io::Error::other)?;
        (&stream).write_all(&bytes)
    });
    received
}

#[test]
fn a_hello_for_a_name_that_may_not_be_reached_never_arrives() {
    let bed = bed();
    let received = counting_echo(&bed);
    let hello = |flags: &[&str], name| {
        bed.python(KERNELS[0], &[&ALLOW, flags].concat(), "sockets.py", &["hello", HOST, "7000", name])
    };
    // A wildcard matches the second name, but does not admit the private address that was dialled.
    for flags in [&[][..], &["--allow", "*.other.example.com:7000"]] {
        let outcome = hello(flags, "a.other.example.com");
        assert_eq!((&*outcome.stdout, &*outcome.denial().target), ("cut\n", "a.other.example.com:7000"));
        assert_eq!(received.recv(), Ok(0));
    }
    assert_eq!(hello(&[], "APP.example.com").allowed(), "echoed\n");
    assert_eq!(hello(&["--allow", "a.other.example.com:7000"], "a.other.example.com").allowed(), "echoed\n");
}

#[test]
fn a_malformed_hello_is_denied_and_other_protocols_pass() {
    let bed = bed();
    let received = counting_echo(&bed);
    for malformed in ["1603010005ffffffffff", "16030100080100000401020304", "160301ffff01"] {
        let outcome = client(&bed, KERNELS[0], &["raw", malformed]);
        outcome.stdout_has("cut").denial().reason_has("TLS hello");
        assert_eq!(received.recv(), Ok(0));
    }
    assert_eq!(client(&bed, KERNELS[0], &["raw", "1600000007000000"]).allowed(), "echoed\n");
}
