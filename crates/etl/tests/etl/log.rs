//! Lays out ETL logs. A tick is a microsecond.

use perfbridge_trace::Guid;

pub(crate) const BUFFER_SIZE: usize = 1 << 16;
pub(crate) const RUNTIME: &str = "e13c0d23-ccbc-4e12-931b-d9cc2eee27e4";
pub(crate) const RUNDOWN: &str = "a669021c-c450-4609-a035-5af59af4df18";

pub(crate) const START: u8 = 1;
pub(crate) const END: u8 = 2;
pub(crate) const OPENING_RUNDOWN: u8 = 3;
pub(crate) const CLOSING_RUNDOWN: u8 = 4;

/// Where [`Log::with_process`] puts the images `ntdll`, `shop`, `ntoskrnl`, `a`, `b` and `c`.
pub(crate) const NTDLL: u64 = 0x7700_0100;
pub(crate) const SHOP: u64 = 0x40_0100;
pub(crate) const KERNEL: u64 = 0xffff_ffff_8280_0100;
pub(crate) const A: u64 = 0x50_0100;
pub(crate) const B: u64 = 0x60_0100;
pub(crate) const C: u64 = 0x70_0100;

pub(crate) const PID: u32 = 100;
pub(crate) const TID: u32 = 104;

/// `bytes![a, b]` packs values of mixed types.
macro_rules! bytes {
    ($($value:expr),* $(,)?) => { [$($crate::log::Packed::packed(&$value)),*].concat() };
}
pub(crate) use bytes;

pub(crate) trait Packed {
    fn packed(&self) -> Vec<u8>;
}

macro_rules! packed_numbers {
    ($($number:ty),*) => {$(
        impl Packed for $number {
            fn packed(&self) -> Vec<u8> {
                self.to_le_bytes().into()
            }
        }
    )*};
}
packed_numbers!(u8, u16, u32, u64, f64);

impl Packed for Vec<u8> {
    fn packed(&self) -> Vec<u8> {
        self.clone()
    }
}

impl<const N: usize> Packed for [u8; N] {
    fn packed(&self) -> Vec<u8> {
        self.into()
    }
}

/// As UTF-16.
impl Packed for &str {
    fn packed(&self) -> Vec<u8> {
        self.encode_utf16().chain([0]).flat_map(u16::to_le_bytes).collect()
    }
}

pub(crate) fn guid(text: &str) -> [u8; 16] {
    text.parse::<Guid>().unwrap().0
}

#[derive(Clone)]
pub(crate) struct Log {
    pub(crate) is_32_bit: bool,
    pub(crate) is_relogged: bool,
    pub(crate) lost_events: u32,
    /// The ticks at which its session starts and stops.
    pub(crate) session: [u64; 2],
    /// Of the next records.
    pub(crate) time: u64,
    pub(crate) cpu: u16,
    pub(crate) buffers: Vec<(u16, Vec<u8>)>,
}

impl Log {
    pub(crate) fn new() -> Self {
        let session = [0, 10_000_000];
        Self {
            is_32_bit: false,
            is_relogged: false,
            lost_events: 0,
            session,
            time: 0,
            cpu: 0,
            buffers: Vec::new(),
        }
    }

    /// Adds the opening rundown of the process [`PID`], its thread [`TID`] and its images.
    pub(crate) fn with_process(mut self) -> Self {
        self.process(OPENING_RUNDOWN, PID, "Shop.exe").thread(OPENING_RUNDOWN, PID, TID);
        self.image(OPENING_RUNDOWN, 0, KERNEL - 0x100, 0x1000, r"\SystemRoot\system32\ntoskrnl.exe");
        for (address, name) in
            [(NTDLL, "ntdll.dll"), (SHOP, "Shop.exe"), (A, "a.dll"), (B, "b.dll"), (C, "c.dll")]
        {
            self.image(
                OPENING_RUNDOWN,
                PID,
                address - 0x100,
                0x1000,
                &format!(r"\Device\HarddiskVolume2\x\{name}"),
            );
        }
        self
    }

    pub(crate) fn at(&mut self, time: u64) -> &mut Self {
        self.time = time;
        self
    }

    pub(crate) fn on(&mut self, cpu: u16) -> &mut Self {
        self.cpu = cpu;
        self
    }

    pub(crate) fn pointers(&self, values: &[u64]) -> Vec<u8> {
        values
            .iter()
            .flat_map(|value| value.packed()[..if self.is_32_bit { 4 } else { 8 }].to_vec())
            .collect()
    }

    pub(crate) fn kernel(&mut self, group: u8, opcode: u8, payload: Vec<u8>) -> &mut Self {
        self.add(self.kernel_record(group, opcode, payload))
    }

    pub(crate) fn process(&mut self, opcode: u8, pid: u32, file: &str) -> &mut Self {
        let (pointer, line) = (self.pointers(&[0]), format!("\"C:\\x\\{file}\" --port 80"));
        let name = [file.as_bytes(), b"\0"].concat();
        self.kernel(3, opcode, bytes![pointer, pid, [0; 12], pointer, 0u32, 0u32, name, line.as_str()])
    }

    pub(crate) fn thread(&mut self, opcode: u8, pid: u32, tid: u32) -> &mut Self {
        self.kernel(5, opcode, bytes![pid, tid, self.pointers(&[0; 7]), [0; 8]])
    }

    pub(crate) fn image(&mut self, opcode: u8, pid: u32, base: u64, size: u64, path: &str) -> &mut Self {
        let payload = bytes![self.pointers(&[base, size]), pid, [0; 12], self.pointers(&[0]), [0; 16], path];
        if opcode == START { self.kernel(3, 10, payload) } else { self.kernel(20, opcode, payload) }
    }

    /// What merging adds to an image's record.
    pub(crate) fn image_pdb(
        &mut self,
        pid: u32,
        base: u64,
        signature: Guid,
        age: u32,
        name: &str,
    ) -> &mut Self {
        let payload =
            bytes![self.pointers(&[base]), pid, signature.0, age, [name.as_bytes(), b"\0"].concat()];
        let start = bytes![48 + payload.len() as u16, if self.is_32_bit { 0x0au8 } else { 0x14 }, 0xc0u8];
        let class = guid("b3e675d7-2554-4f18-830b-2762732560de");
        self.add(bytes![start, 36u32, 0u32, pid, self.time, class, 0u64, payload])
    }

    pub(crate) fn sample(&mut self, tid: u32, address: u64) -> &mut Self {
        self.kernel(15, 46, bytes![self.pointers(&[address]), tid, 1u32])
    }

    /// For the event at `owner_time`.
    pub(crate) fn stack(&mut self, owner_time: u64, tid: u32, leaf_first: &[u64]) -> &mut Self {
        self.kernel(24, 32, bytes![owner_time, PID, tid, self.pointers(leaf_first)])
    }

    pub(crate) fn sample_with_stack(&mut self, tid: u32, leaf_first: &[u64]) -> &mut Self {
        let time = self.time;
        self.sample(tid, leaf_first[0]).stack(time, tid, leaf_first)
    }

    /// `extensions` are types and their data.
    pub(crate) fn modern(
        &mut self,
        (provider, id, version): (&str, u16, u8),
        tid: u32,
        extensions: &[(u16, Vec<u8>)],
        payload: Vec<u8>,
    ) -> &mut Self {
        let mut body = Vec::new();
        for (index, (kind, data)) in extensions.iter().enumerate() {
            let (size, has_next) =
                ((8 + data.len()).next_multiple_of(8), u16::from(index + 1 < extensions.len()));
            body.extend(bytes![size as u16, *kind, has_next, data.len() as u16, data.clone()]);
            body.resize(body.len().next_multiple_of(8), 0);
        }
        body.extend(payload);
        let start = bytes![80 + body.len() as u16, if self.is_32_bit { 0x12u8 } else { 0x13 }, 0xc0u8];
        let flags = u32::from(!extensions.is_empty());
        self.add(bytes![start, flags, tid, PID, self.time, guid(provider), id, version, [0; 37], body])
    }

    /// Each buffer of the file, with the one that holds the header first.
    pub(crate) fn buffers(&self) -> Vec<Vec<u8>> {
        let file_time = |ticks: u64| 132_000_000_000_000_000 + 10 * ticks;
        let mode = if self.is_relogged { 0x1_0001u32 } else { 1 };
        let start = bytes![
            BUFFER_SIZE as u32,
            [10, 0, 0, 0],
            22_000u32,
            2u32,
            file_time(self.session[1]),
            0u64,
            mode
        ];
        let rest = bytes![[0; 176], 0u64, 1_000_000u64, file_time(self.session[0]), 1u32, 0u32, "test", ""];
        let header = bytes![start, [0; 12], self.lost_events, 0u32, self.pointers(&[0, 0]), rest];
        let mut header = Self { time: self.session[0], ..self.clone() }.kernel_record(0, 0, header);
        header.resize(header.len().next_multiple_of(8), 0);
        let buffer = |(cpu, records): &(u16, Vec<u8>)| {
            let used = 72 + records.len() as u32;
            let mut buffer = bytes![BUFFER_SIZE as u32, used, [0; 32], *cpu, [0; 6], used, 0x20u16, [0; 18]];
            buffer.extend(records);
            buffer.resize(BUFFER_SIZE, 0xff);
            buffer
        };
        [(0, header)].iter().chain(&self.buffers).map(buffer).collect()
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        self.buffers().concat()
    }

    fn kernel_record(&self, group: u8, opcode: u8, payload: Vec<u8>) -> Vec<u8> {
        let start = bytes![4u16, if self.is_32_bit { 1u8 } else { 2 }, 0xc0u8, 32 + payload.len() as u16];
        bytes![start, opcode, group, [0xff; 8], self.time, 0u64, payload]
    }

    fn add(&mut self, mut record: Vec<u8>) -> &mut Self {
        record.resize(record.len().next_multiple_of(8), 0);
        let current = self.buffers.iter_mut().rfind(|(cpu, _)| *cpu == self.cpu);
        match current.filter(|(_, records)| 72 + records.len() + record.len() <= BUFFER_SIZE) {
            Some((_, records)) => records.extend(record),
            None => self.buffers.push((self.cpu, record)),
        }
        self
    }
}
