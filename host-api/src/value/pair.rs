//! Two words that a function returns in registers.
//!
//! The compiler returns a `Result<Value>` through memory, writing it a word at a time and reading it whole. The
//! processor stalls on that, at every closure and operator that an item passes.

use std::{
    marker::PhantomData,
    mem::{ManuallyDrop, MaybeUninit, transmute_copy},
};

type Word = MaybeUninit<*const ()>;

#[must_use = "what it holds is dropped only once it is opened"]
pub struct Pair<T>(Word, Word, PhantomData<T>);

impl<T> Pair<T> {
    #[inline(always)]
    pub fn of(content: T) -> Self {
        const { assert!(size_of::<T>() == size_of::<[Word; 2]>()) }
        // SAFETY: the sizes are equal, and a `Word` holds any bytes, pointers included.
        let [first, second] = unsafe { transmute_copy::<T, [Word; 2]>(&ManuallyDrop::new(content)) };
        Self(first, second, PhantomData)
    }

    #[inline(always)]
    pub fn open(self) -> T {
        // SAFETY: they are the bytes of the `T` that `of` took over, and `self` is used up.
        unsafe { transmute_copy(&[self.0, self.1]) }
    }
}
