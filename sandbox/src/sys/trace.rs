//! Tracing, by which a supervisor answers another process's calls where it can have no listener.

use std::io;

use libc::{c_long, c_uint};

use super::check;

/// Those of the kernel's `ptrace_syscall_info`.
const RETURNING: u8 = 2;
const FILTERED: u8 = 3;
/// How many words that has, and which of them holds the call's number or its result.
const INFO_WORDS: usize = 11;
const FIRST_VALUE: usize = 3;

/// The general registers, as words in the order of the kernel's `user_regs_struct`.
#[cfg(target_arch = "x86_64")]
mod layout {
    pub const WORDS: usize = 27;
    pub const RESULT: usize = 10;
    pub const NEXT_CALL: usize = 10;
    pub const CURRENT_CALL: usize = 15;
    pub const ARGUMENTS: [usize; 6] = [14, 13, 12, 7, 9, 8];
    pub const COUNTER: usize = 16;
    pub const CALL_LENGTH: u64 = 2;
}

#[cfg(target_arch = "aarch64")]
mod layout {
    pub const WORDS: usize = 34;
    pub const RESULT: usize = 0;
    pub const NEXT_CALL: usize = 8;
    /// The current call's number is a set of registers by itself.
    pub const CURRENT_CALL_SET: usize = 0x404;
    pub const ARGUMENTS: [usize; 6] = [0, 1, 2, 3, 4, 5];
    pub const COUNTER: usize = 32;
    pub const CALL_LENGTH: u64 = 4;
}

/// A request that takes a number and no pointer.
fn order(request: c_uint, thread: i32, value: usize) -> io::Result<()> {
    // SAFETY: every caller gives a request whose last argument is a number.
    check(unsafe { libc::syscall(libc::SYS_ptrace, request, thread, 0usize, value) }).map(drop)
}

/// A request that reads or writes no more than the size that it is given.
fn exchange(request: c_uint, thread: i32, words: &mut [u64]) -> io::Result<()> {
    // SAFETY: the kernel stays within that size, and any bits are valid words.
    check(unsafe {
        libc::syscall(libc::SYS_ptrace, request, thread, size_of_val(words), words.as_mut_ptr())
    })
    .map(drop)
}

fn exchange_set<T>(request: c_uint, thread: i32, set: usize, values: &mut [T]) -> io::Result<()> {
    let mut vector =
        libc::iovec { iov_base: values.as_mut_ptr().cast(), iov_len: size_of_val(values) };
    // SAFETY: the kernel stays within the vector, which outlives the call and holds integers.
    check(unsafe { libc::syscall(libc::SYS_ptrace, request, thread, set, &raw mut vector) })
        .map(drop)
}

/// Traces a process and all that it starts. They are killed if the tracer ends.
pub fn seize(process: i32) -> io::Result<()> {
    let options = libc::PTRACE_O_TRACESECCOMP
        | libc::PTRACE_O_TRACESYSGOOD
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEEXEC
        | libc::PTRACE_O_EXITKILL;
    order(libc::PTRACE_SEIZE as _, process, options as usize)
}

/// The number is a signal to deliver, or zero.
pub enum Resume {
    Freely(i32),
    /// Until it next enters or leaves a call.
    ToCall(i32),
    /// It has been stopped by a signal, and waits for the one that continues it.
    StayStopped,
}

pub fn resume(thread: i32, how: Resume) -> io::Result<()> {
    match how {
        Resume::Freely(signal) => order(libc::PTRACE_CONT as _, thread, signal as usize),
        Resume::ToCall(signal) => order(libc::PTRACE_SYSCALL as _, thread, signal as usize),
        Resume::StayStopped => order(libc::PTRACE_LISTEN as _, thread, 0),
    }
}

pub enum Stopped {
    /// The filter has passed this call on.
    Filtered {
        number: c_long,
        args: [u64; 6],
    },
    Returning(i64),
    Elsewhere,
}

pub fn stopped_at(thread: i32) -> io::Result<Stopped> {
    const GET_SYSCALL_INFO: c_uint = 0x420e;
    let mut info = [0; INFO_WORDS];
    exchange(GET_SYSCALL_INFO, thread, &mut info)?;
    let value = info[FIRST_VALUE] as i64;
    Ok(match info[0].to_ne_bytes()[0] {
        FILTERED => Stopped::Filtered {
            number: value,
            args: std::array::from_fn(|n| info[FIRST_VALUE + 1 + n]),
        },
        RETURNING => Stopped::Returning(value),
        _ => Stopped::Elsewhere,
    })
}

/// Sets which signals a stopped thread blocks, and gives those that it did.
pub fn block_signals(thread: i32, signals: u64) -> io::Result<u64> {
    const GET_SIGMASK: c_uint = 0x420a;
    const SET_SIGMASK: c_uint = 0x420b;
    let mut before = [0];
    exchange(GET_SIGMASK, thread, &mut before)?;
    exchange(SET_SIGMASK, thread, &mut [signals])?;
    Ok(before[0])
}

/// Has the call that the filter passed on return `result` without being made.
pub fn skip_call(thread: i32, result: i64) -> io::Result<()> {
    let registers = Registers::of(thread)?;
    #[cfg(target_arch = "aarch64")]
    exchange_set(libc::PTRACE_SETREGSET as _, thread, layout::CURRENT_CALL_SET, &mut [-1_i32])?;
    registers.restore(thread, result)
}

/// A thread's registers as they were when it made a call.
#[derive(Clone, Copy)]
pub struct Registers([u64; layout::WORDS]);

impl Registers {
    pub fn of(thread: i32) -> io::Result<Self> {
        let mut words = [0; layout::WORDS];
        exchange_set(libc::PTRACE_GETREGSET as _, thread, libc::NT_PRSTATUS as usize, &mut words)?;
        Ok(Self(words))
    }

    /// Has a thread that is leaving a call go back to the instruction, and make another.
    pub fn repeat_as(mut self, thread: i32, number: c_long, args: [u64; 6]) -> io::Result<()> {
        self.0[layout::COUNTER] -= layout::CALL_LENGTH;
        self.0[layout::NEXT_CALL] = number as u64;
        layout::ARGUMENTS.into_iter().zip(args).for_each(|(at, value)| self.0[at] = value);
        self.set(thread)
    }

    /// Has it go on from after its own call, which returned `result`.
    pub fn restore(mut self, thread: i32, result: i64) -> io::Result<()> {
        self.0[layout::RESULT] = result as u64;
        self.set(thread)
    }

    fn set(mut self, thread: i32) -> io::Result<()> {
        // The thread is then in no call, so the kernel neither makes one nor starts one again.
        #[cfg(target_arch = "x86_64")]
        {
            self.0[layout::CURRENT_CALL] = u64::MAX;
        }
        exchange_set(libc::PTRACE_SETREGSET as _, thread, libc::NT_PRSTATUS as usize, &mut self.0)
    }
}
