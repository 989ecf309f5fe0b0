//! Typed ioctls. A request is declared once, unsafely, with its argument; calling it is safe.
#![allow(unsafe_code)]

use std::{
    io,
    marker::PhantomData,
    os::fd::{AsFd, AsRawFd},
};

/// A request whose argument points to a `T`.
pub(super) struct Request<T>(u32, PhantomData<T>);

impl<T> Request<T> {
    /// # Safety
    /// All zeroes must be a valid `T`, and the kernel must touch no more than one `T` for `code`.
    pub(super) const unsafe fn new(code: u32) -> Self {
        Self(code, PhantomData)
    }

    /// Calls with a zeroed argument that `fill` has adjusted, and returns what the kernel left.
    pub(super) fn call(&self, file: impl AsFd, fill: impl FnOnce(&mut T)) -> io::Result<T> {
        // SAFETY: promised to `new`.
        let mut argument: T = unsafe { std::mem::zeroed() };
        fill(&mut argument);
        // SAFETY: promised to `new`; the argument outlives the call.
        checked(unsafe { libc::ioctl(file.as_fd().as_raw_fd(), self.0 as _, &raw mut argument) })?;
        Ok(argument)
    }

    pub(super) fn get(&self, file: impl AsFd) -> io::Result<T> {
        self.call(file, |_| {})
    }
}

/// A request that takes no argument.
pub(super) struct Command(u32);

impl Command {
    pub(super) const fn new(code: u32) -> Self {
        Self(code)
    }

    pub(super) fn call(&self, file: impl AsFd) -> io::Result<u32> {
        // SAFETY: with a null argument the kernel can reach none of our memory.
        checked(unsafe { libc::ioctl(file.as_fd().as_raw_fd(), self.0 as _, 0_usize) })
    }
}

pub(super) fn checked(returned: libc::c_int) -> io::Result<u32> {
    u32::try_from(returned).map_err(|_| io::Error::last_os_error())
}
