//! Damage that is the same in every run.

/// What sizes, counts and weights most often trip on.
const EXTREMES: [&[u8]; 8] = [
    &[0; 4],
    &[0xff; 4],
    &[0xff; 8],
    &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f],
    b"-",
    b"e300",
    b"9223372036854775807",
    b"18446744073709551615",
];

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % limit.max(1)
    }
}

/// Endless copies of `seeds`, each with a few changes.
pub(crate) fn of(seeds: &[Vec<u8>]) -> impl Iterator<Item = Vec<u8>> {
    let mut random = Random(0x9e37_79b9_7f4a_7c15);
    seeds.iter().cycle().map(move |seed| {
        let mut bytes = seed.clone();
        (0..1 << random.below(3)).for_each(|_| change(&mut bytes, &mut random));
        bytes
    })
}

fn change(bytes: &mut Vec<u8>, random: &mut Random) {
    let (at, extreme) = (random.below(bytes.len()), EXTREMES[random.below(EXTREMES.len())]);
    match random.below(10) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(at..bytes.len().min(at + random.below(20)))),
        2 => drop(bytes.splice(at..at, extreme.iter().copied())),
        3..6 => bytes[at..].iter_mut().zip(extreme).for_each(|(byte, new)| *byte = *new),
        _ => bytes[at..].iter_mut().take(1).for_each(|byte| *byte = random.below(256) as u8),
    }
}
