//! Randomised tests of reading and writing frames.

use proptest::collection::vec;
use proptest::prelude::*;
use tokio::io::BufReader;

use super::*;
use crate::properties::{block_on, mutated};

const STREAMS: [&[u8]; 3] = [
    b"\x01\x03Hel\x89\x00\x80\x02lo",
    b"\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58\x88\x02\x03\xe8",
    b"\x82\x7e\0\x02ab\x82\xff\0\0\0\0\0\0\0\x01keysc",
];
const FRAGMENTS: &[&[u8]] = &[b"\x7e", b"\x7f", b"\xfe", b"\xff\xff\xff\xff\xff\xff\xff\xff\xff", b"\0"];

/// The first byte and unmasked payload of each whole frame, read a few bytes at a time.
async fn frames(bytes: &[u8], size: usize) -> Vec<(u8, Vec<u8>)> {
    let (mut from, mut frames) = (BufReader::with_capacity(size, bytes), Vec::new());
    while let Ok(Some(header)) = Header::read(&mut from).await {
        let mut payload = Vec::new();
        if Header::read_payload(&mut from, header.length, &mut payload).await.is_ok() {
            mask(&mut payload, header.mask);
            frames.push((header.first, payload));
        }
    }
    frames
}

proptest! {
    #[test]
    fn what_is_written_is_read(
        first: u8,
        key: Option<[u8; 4]>,
        length in prop_oneof![8 => 0..130usize, 1 => 65_534..65_538usize],
        pattern in vec(any::<u8>(), 1..8),
    ) {
        let (payload, mut bytes) = (pattern.into_iter().cycle().take(length).collect::<Vec<_>>(), Vec::new());
        block_on(write_frame(&mut bytes, first, key, payload.clone())).unwrap();
        prop_assert_eq!(block_on(frames(&bytes, 4096)), [(first, payload)]);
    }

    #[test]
    fn passing_a_damaged_stream_on_makes_no_other_frames(
        bytes in mutated(STREAMS.map(Vec::from).into(), FRAGMENTS),
        size in 1..20usize,
    ) {
        let (mut from, mut passed) = (BufReader::with_capacity(size, &bytes[..]), Vec::new());
        block_on(async {
            while let Ok(Some(header)) = Header::read(&mut from).await {
                let _ = header.pass(&mut from, &mut passed).await;
            }
        });
        prop_assert_eq!(block_on(frames(&passed, 4096)), block_on(frames(&bytes, size)));
    }
}
