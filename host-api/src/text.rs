//! Scripts and configs, as people really save them.

/// The text without a byte order mark and with plain line ends, so that neither changes what it means.
pub fn clean(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}
