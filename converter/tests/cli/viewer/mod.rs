//! `converter view`, in a real browser.

mod page;
mod safety;
mod walking;
