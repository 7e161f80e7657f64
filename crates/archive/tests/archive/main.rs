//! Archives, as we and PerfView read them back.

mod damage;
mod perfview;
mod round_trip;
mod traces;
mod versions;
