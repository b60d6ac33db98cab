//! Randomised tests of what reads bytes from outside. `PROPTEST_CASES` makes them run longer.

mod head;
mod hello;
mod proxies;

use outgate_policy::{AsWritten, Loader, Policy};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

/// One of the samples, with up to three pieces overwritten, inserted or removed.
pub fn mutated(samples: Vec<Vec<u8>>, fragments: &'static [&[u8]]) -> impl Strategy<Value = Vec<u8>> {
    let fragment = prop_oneof![select(fragments).prop_map(Vec::from), vec(any::<u8>(), 0..3)];
    let edits = vec((any::<Index>(), proptest::option::of(0..4usize), fragment), 0..4);
    (select(samples), edits).prop_map(|(mut bytes, edits)| {
        for (place, removed, fragment) in edits {
            let start = place.index(bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + removed.unwrap_or(fragment.len())), fragment);
        }
        bytes
    })
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// Opens one endpoint to every program.
pub fn policy(endpoint: &str) -> Policy {
    let file = format!(
        "{{version: 1, network_policies: {{r: {{endpoints: [{{{endpoint}}}], binaries: ['/**']}}}}}}"
    );
    let mut loader = Loader::new(&AsWritten);
    loader.add_file("policy.yaml", file.as_bytes());
    loader.finish().policy.unwrap()
}
