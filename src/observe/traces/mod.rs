//! What single requests did: kept by the workers, and drawn when somebody asks.

mod kept;
mod record;
mod search;
mod view;
mod waterfall;

pub use kept::{Kept, Kind};
pub use record::{Ended, Endpoint, Record, time_of};
pub use search::Search;
pub use view::{Trace, millis};
pub use waterfall::Waterfall;
