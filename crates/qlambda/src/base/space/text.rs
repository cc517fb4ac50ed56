//! Strings as observations: each becomes a row of switches, by hashing its words.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Space;

/// The switches of one string.
pub const TEXT_WIDTH: usize = 128;
/// Up to this length, a string with no spaces is more likely a code than a word.
const MAX_SPELLED: usize = 24;

impl Space {
    /// The space of what [`encode_text`] gives.
    pub fn text() -> Self {
        Self::bytes(&[TEXT_WIDTH], 1)
    }
}

/// The switches that stand for a string. Each word and each pair of neighbouring words turns some on, as
/// does each character of a short single word in its place. Saved policies depend on this mapping.
pub fn encode_text(text: &str) -> [u8; TEXT_WIDTH] {
    let mut switches = [0; TEXT_WIDTH];
    let mut turn_on = |hash: u64| switches[(hash % TEXT_WIDTH as u64) as usize] = 1;
    let mut previous = 0;
    for word in text.split_whitespace() {
        let hash = xxh3_64_with_seed(word.as_bytes(), 0);
        // With two for a word, few words share all their switches.
        turn_on(hash);
        turn_on(hash >> 32);
        turn_on(xxh3_64_with_seed(word.as_bytes(), previous));
        previous = hash;
    }
    if text.chars().count() <= MAX_SPELLED && !text.trim().contains(char::is_whitespace) {
        for (character, place) in text.chars().zip(1..) {
            turn_on(xxh3_64_with_seed(&u32::from(character).to_le_bytes(), place));
        }
    }
    switches
}
