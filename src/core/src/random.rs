use rand::SeedableRng;
use rand::rngs::{ChaCha8Rng, Xoshiro256PlusPlus};

pub type Stream = Xoshiro256PlusPlus;

/// An independent stream for each `(seed, key)`. Keys name a chain or a tree, never a thread.
pub fn stream(seed: u64, key: [u64; 3]) -> Stream {
    let mut bytes = [0; 32];
    for (chunk, word) in bytes.chunks_mut(8).zip([seed, key[0], key[1], key[2]]) {
        chunk.copy_from_slice(&word.to_le_bytes());
    }
    Stream::from_rng(&mut ChaCha8Rng::from_seed(bytes))
}
