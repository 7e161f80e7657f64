//! The plain LZ77 variant of XPRESS, from Microsoft's MS-XCA.

use perfbridge_clr::bytes::Reader;

/// Short copies move this many bytes whatever their length, which takes no loop. What follows overwrites the excess.
const STRIDE: usize = 32;

/// Fills `output`, and gives the number of input bytes that are left. `None` if the input is damaged or too short.
pub(super) fn expand(input: &[u8], output: &mut [u8]) -> Option<usize> {
    let mut input = Reader::new(input);
    let mut spare_nibble = None;
    let mut at = 0;
    while at < output.len() {
        // The set bit behind the 32 flags ends the last run of literals.
        let mut flags = u64::from(input.u32()?) << 32 | 1 << 31;
        loop {
            let literals = flags.leading_zeros();
            at += copy_literals(&mut input, &mut output[at..], literals as usize)?;
            flags <<= literals + 1;
            if flags == 0 || at == output.len() {
                break;
            }
            let token = usize::from(input.u16()?);
            let length = match token & 7 {
                7 => long_length(&mut input, &mut spare_nibble)?,
                short => short,
            };
            at += copy_match(output, at, (token >> 3) + 1, length.saturating_add(3))?;
        }
    }
    Some(input.rest().len())
}

#[inline]
fn copy_literals(input: &mut Reader<'_>, output: &mut [u8], count: usize) -> Option<usize> {
    let count = count.min(output.len());
    match (input.rest().first_chunk::<STRIDE>(), output.first_chunk_mut()) {
        (Some(from), Some(to)) => *to = *from,
        _ => output[..count].copy_from_slice(input.rest().get(..count)?),
    }
    input.skip(count)?;
    Some(count)
}

#[inline]
fn long_length(input: &mut Reader<'_>, spare_nibble: &mut Option<u8>) -> Option<usize> {
    let nibble = spare_nibble.take().or_else(|| {
        let byte = input.u8()?;
        *spare_nibble = Some(byte >> 4);
        Some(byte & 15)
    })?;
    if nibble < 15 {
        return Some(7 + usize::from(nibble));
    }
    Some(match input.u8()? {
        255 => match input.u16()? {
            0 => input.u32()? as usize,
            length => length.into(),
        },
        byte => 22 + usize::from(byte),
    })
}

#[inline]
fn copy_match(output: &mut [u8], at: usize, distance: usize, length: usize) -> Option<usize> {
    let from = at.checked_sub(distance)?;
    let room = output.len() - at;
    if length <= distance.min(STRIDE) && room >= STRIDE {
        output.copy_within(from..from + STRIDE, at);
        return Some(length);
    }
    // A match that overlaps itself is a pattern, of which twice as much exists after each step.
    let (length, mut done) = (length.min(room), 0);
    while done < length {
        let step = (distance + done).min(length - done);
        output.copy_within(from..from + step, at + done);
        done += step;
    }
    Some(length)
}

#[cfg(test)]
mod tests {
    fn expanded(input: &[u8], size: usize) -> Option<Vec<u8>> {
        let mut output = vec![0; size];
        super::expand(input, &mut output).map(|_| output)
    }

    /// The two examples in section 3.1 of MS-XCA.
    #[test]
    fn the_specifications_examples_expand() {
        let alphabet = b"abcdefghijklmnopqrstuvwxyz";
        assert_eq!(expanded(&[&[0x3f, 0, 0, 0][..], alphabet].concat(), 26).unwrap(), alphabet);
        let repeated = b"\xff\xff\xff\x1fabc\x17\x00\x0f\xff\x26\x01";
        assert_eq!(expanded(repeated, 300).unwrap(), b"abc".repeat(100));
        assert_eq!(expanded(repeated, 5).unwrap(), b"abcab");
        assert_eq!(expanded(repeated, 301), None);
    }

    #[test]
    fn a_length_may_take_four_bytes() {
        let input = [&b"\xff\xff\xff\x7fa\x07\x00\x0f\xff\x00\x00"[..], &69_996u32.to_le_bytes()].concat();
        assert_eq!(expanded(&input, 70_000).unwrap(), [b'a'; 70_000]);
    }

    #[test]
    fn a_match_before_the_start_is_refused() {
        assert_eq!(expanded(b"\xff\xff\xff\x7fa\x08\x00", 4), None);
    }
}
