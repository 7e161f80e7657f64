//! Makes text on one core while another compresses it.

use std::io::{self, Write};
use std::sync::mpsc::{SyncSender, sync_channel};

/// The writes that may wait for their turn.
const QUEUE_LENGTH: usize = 4;

/// Runs `produce` on a thread of its own, and passes what it writes on to `out`. Its writes should be large.
pub(super) fn write_ahead(
    out: &mut dyn Write,
    produce: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
) -> io::Result<()> {
    std::thread::scope(|scope| {
        let (sender, receiver) = sync_channel(QUEUE_LENGTH);
        let producer = scope.spawn(move || produce(&mut Queue(sender)));
        // A failure drops the receiver, which ends the producer.
        receiver.into_iter().try_for_each(|bytes| out.write_all(&bytes))?;
        producer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

struct Queue(SyncSender<Vec<u8>>);

impl Write for Queue {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(bytes.to_vec()).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_ends_an_endless_producer() {
        let mut disk = [0; 10];
        let result = write_ahead(&mut disk.as_mut_slice(), |out| {
            loop {
                out.write_all(b"abc")?;
            }
        });
        assert_eq!((result.unwrap_err().kind(), &disk), (io::ErrorKind::WriteZero, b"abcabcabca"));
    }
}
