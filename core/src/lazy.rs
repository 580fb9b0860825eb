//! State that most of its owners never use, and so do not pay for.

use alloc::boxed::Box;
use core::ops::{Deref, DerefMut};

/// A type with a constant default.
pub(crate) trait Empty: Default + 'static {
    /// Equal to the default.
    const EMPTY: &'static Self;
}

/// A `T` that takes one word until it is first changed.
#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Lazy<T>(Option<Box<T>>);

impl<T: Empty> Deref for Lazy<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_deref().unwrap_or(T::EMPTY)
    }
}

impl<T: Empty> DerefMut for Lazy<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.get_or_insert_default()
    }
}
