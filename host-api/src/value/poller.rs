//! A boxed poll function behind a pointer of one word, so that a subscription travels in two registers.

use std::{
    marker::PhantomData,
    ptr::NonNull,
    task::{Context, Poll},
};

use crate::value::Pair;

/// As `Box<dyn FnMut(&mut Context<'_>) -> Poll<T>>`.
pub(super) struct Poller<T>(Start<T>, PhantomData<Box<dyn FnMut() -> T>>);

type Start<T> = NonNull<Header<T>>;

struct Header<T> {
    poll: unsafe fn(Start<T>, &mut Context<'_>) -> Pair<Poll<T>>,
    free: unsafe fn(Start<T>),
}

#[repr(C)]
struct Block<T, F> {
    header: Header<T>,
    function: F,
}

impl<T, F: FnMut(&mut Context<'_>) -> Poll<T>> Block<T, F> {
    unsafe fn poll(header: Start<T>, cx: &mut Context<'_>) -> Pair<Poll<T>> {
        // SAFETY: the header starts a block of this type, whose one owner is borrowed for the call.
        Pair::of((unsafe { &mut header.cast::<Self>().as_mut().function })(cx))
    }

    unsafe fn free(header: Start<T>) {
        // SAFETY: the header starts a block of this type that `new` leaked, whose one owner is being dropped.
        drop(unsafe { Box::from_raw(header.cast::<Self>().as_ptr()) });
    }
}

impl<T> Poller<T> {
    #[inline(always)]
    pub fn new<F: FnMut(&mut Context<'_>) -> Poll<T> + 'static>(function: F) -> Self {
        let header = Header { poll: Block::<T, F>::poll, free: Block::<T, F>::free };
        Self(NonNull::from(Box::leak(Box::write(Box::new_uninit(), Block { header, function }))).cast(), PhantomData)
    }

    #[inline(always)]
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<T> {
        // SAFETY: the block lives as long as `self`, and its header has the functions for its type.
        unsafe { (self.0.as_ref().poll)(self.0, cx) }.open()
    }
}

impl<T> Drop for Poller<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: as in `poll`.
        unsafe { (self.0.as_ref().free)(self.0) }
    }
}
