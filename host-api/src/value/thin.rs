//! A shared trait object behind a pointer of one word, which `Rc<dyn Trait>` is not.

use std::{cell::Cell, marker::PhantomData, ops::Deref, ptr::NonNull};

pub struct Thin<D: ?Sized>(NonNull<Header<D>>, PhantomData<Box<D>>);

struct Header<D: ?Sized> {
    count: Cell<usize>,
    object: Cell<Option<NonNull<D>>>,
    free: unsafe fn(NonNull<Header<D>>),
}

#[repr(C)]
struct Block<D: ?Sized, T> {
    header: Header<D>,
    value: T,
}

impl<D: ?Sized> Thin<D> {
    /// `erase` is `|value| value`: only where the types are known can one become the other.
    #[inline(always)]
    pub fn new<T: 'static>(value: T, erase: impl FnOnce(&T) -> &D) -> Self {
        unsafe fn free<D: ?Sized, T>(header: NonNull<Header<D>>) {
            // SAFETY: the header starts a block of this type that `new` leaked, and has no other user.
            drop(unsafe { Box::from_raw(header.cast::<Block<D, T>>().as_ptr()) });
        }

        let header = Header { count: Cell::new(1), object: Cell::new(None), free: free::<D, T> };
        let block = NonNull::from(Box::leak(Box::write(Box::new_uninit(), Block { header, value })));
        // SAFETY: it was just allocated, and is only ever shared.
        let shared = unsafe { block.as_ref() };
        shared.header.object.set(Some(erase(&shared.value).into()));
        Self(block.cast(), PhantomData)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    #[inline]
    fn header(&self) -> &Header<D> {
        // SAFETY: the block lives until the last `Thin` for it is dropped.
        unsafe { self.0.as_ref() }
    }
}

impl<D: ?Sized> Deref for Thin<D> {
    type Target = D;

    #[inline]
    fn deref(&self) -> &D {
        // SAFETY: `new` set it from a borrow of the block's value, which never moves.
        unsafe { self.header().object.get().unwrap_unchecked().as_ref() }
    }
}

impl<D: ?Sized> Clone for Thin<D> {
    #[inline]
    fn clone(&self) -> Self {
        self.header().count.update(|count| count + 1);
        Self(self.0, PhantomData)
    }
}

impl<D: ?Sized> Drop for Thin<D> {
    #[inline]
    fn drop(&mut self) {
        let (count, free) = (self.header().count.get() - 1, self.header().free);
        self.header().count.set(count);
        if count == 0 {
            // SAFETY: this was the last pointer to the block.
            unsafe { free(self.0) }
        }
    }
}
