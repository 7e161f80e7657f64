//! The records of `perf record -z`: one zstd frame that never ends, cut into pieces anywhere.

use ruzstd::decoding::FrameDecoder;

use crate::bytes::number;
use crate::limits;

/// An empty last block. The decoder gives up the end of its output only once the frame has ended.
const FRAME_END: [u8; 3] = [1, 0, 0];
const WINDOW_DESCRIPTOR: usize = 5;
const STEP: usize = 1 << 18;

#[derive(Default)]
pub(super) struct Decompressor {
    decoder: FrameDecoder,
    /// What has come and is not yet a whole block.
    packed: Vec<u8>,
    packed_total: u64,
    unpacked: Vec<u8>,
    /// How much of `unpacked` is done with, and how much of the whole output.
    consumed: usize,
    consumed_total: u64,
    /// How far the output lags behind the input.
    window: u64,
    rounds: u32,
    round_ends_at: Option<u64>,
}

impl Decompressor {
    pub(super) fn add(&mut self, piece: &[u8]) {
        if self.packed_total == 0 {
            let descriptor = u64::from(piece.get(WINDOW_DESCRIPTOR).copied().unwrap_or(0));
            self.window = (8 + (descriptor & 7)) << (7 + (descriptor >> 3));
        }
        self.packed.extend_from_slice(piece);
        self.packed_total += piece.len() as u64;
    }

    /// Nothing more will come. Says whether the last block was whole.
    pub(super) fn finish(&mut self) -> bool {
        std::mem::replace(&mut self.packed, FRAME_END.into()).is_empty()
    }

    /// Adds to [`unpacked`](Self::unpacked), and says whether there was anything to add.
    ///
    /// `outer_size` is that of the file as it was given, which is smaller than its records if it was packed again.
    pub(super) fn unpack_more(&mut self, outer_size: u64) -> Result<bool, String> {
        self.unpacked.drain(..std::mem::take(&mut self.consumed));
        let length = self.unpacked.len();
        let ratio = limits::PERF_COMPRESSION_RATIO;
        let most = self.packed_total.min(outer_size).saturating_mul(ratio).max(limits::ALWAYS_EXPANDED);
        loop {
            let block = &self.packed[..self.packed.len().min(self.next_block_end())];
            let (used, _) = (self.decoder.decode_from_to(block, &mut []))
                .map_err(|error| format!("its compressed records are damaged: {error}"))?;
            self.packed.drain(..used.min(self.packed.len()));
            self.decoder.collect_to_writer(&mut self.unpacked).map_err(|error| error.to_string())?;
            if self.consumed_total > most {
                return Err(format!("its records expand more than {ratio} times, which no capture's do"));
            }
            if used == 0 || self.unpacked.len() >= length + STEP {
                return Ok(self.unpacked.len() > length);
            }
        }
    }

    /// One block at a time bounds what a small piece can expand to at once.
    fn next_block_end(&self) -> usize {
        const RUN: u64 = 1;
        match number(&self.packed, 0, 3) {
            _ if self.decoder.bytes_read_from_source() == 0 => WINDOW_DESCRIPTOR + 1,
            Some(header) if header >> 1 & 3 == RUN => 4,
            header => 3 + (header.unwrap_or(0) >> 3) as usize,
        }
    }

    pub(super) fn unpacked(&self) -> &[u8] {
        &self.unpacked[self.consumed..]
    }

    pub(super) fn consume(&mut self, length: usize) {
        self.consumed += length;
        self.consumed_total += length as u64;
    }

    /// perf ended a round, whose records may still be in the decoder.
    ///
    /// Rounds of our own stand in: each lasts for two of perf's, and until their records have surely come out.
    pub(super) fn end_round(&mut self) {
        self.rounds += u32::from(self.round_ends_at.is_none());
        if self.rounds == 2 {
            self.rounds = 0;
            self.round_ends_at = Some(self.consumed_total + self.unpacked().len() as u64 + self.window);
        }
    }

    /// Whether a round ends here.
    pub(super) fn take_round(&mut self) -> bool {
        self.round_ends_at.take_if(|&mut end| end <= self.consumed_total).is_some()
    }
}
