//! The part of a thread's stack that the kernel copied.

/// Why a rule led nowhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stuck {
    /// The caller's frame lies past the end of the copy.
    BeyondCopy,
    /// The rule needs a register that earlier steps did not restore.
    UnknownRegister,
    /// The rule does not fit this frame.
    Invalid,
}

#[derive(Clone, Copy)]
pub(crate) struct StackCopy<'a> {
    /// The address of the first byte: the stack pointer when the sample was taken.
    pub(crate) base: u64,
    pub(crate) bytes: &'a [u8],
}

/// No thread's stack is this large, so an address further away is garbage rather than depth.
const LARGEST_STACK: u64 = 1 << 30;

impl StackCopy<'_> {
    /// Each step of a walk would wait for its own cache miss. Those of independent reads overlap.
    pub(crate) fn warm_cache(self) {
        const CACHE_LINE: usize = 64;
        const USUAL_DEPTH: usize = 8 << 10;
        let usual = &self.bytes[..self.bytes.len().min(USUAL_DEPTH)];
        std::hint::black_box(usual.iter().step_by(CACHE_LINE).fold(0, |all, byte| all | byte));
    }

    #[inline]
    pub(crate) fn word(self, address: u64) -> Result<u64, Stuck> {
        let offset = address.checked_sub(self.base).filter(|&offset| offset < LARGEST_STACK);
        let rest = self.bytes.get(offset.ok_or(Stuck::Invalid)? as usize..);
        rest.and_then(<[u8]>::first_chunk).map(|&word| u64::from_le_bytes(word)).ok_or(Stuck::BeyondCopy)
    }
}
