// What the apps share. A name that starts with `_` is a module, not a route.

/// The tiles of a list's first `count` videos, in order.
///
/// This reads as three calls for each tile. weft.toml batches and caches them.
fn first(count, user, list) {
    from(list.videos)
        .take(count)
        .flat_map_ordered(|entry| tile(user, entry.id))
}

/// One video as this user sees it. The three calls run at the same time.
fn tile(user, id) {
    zip(videos::get(id), bookmarks::get(user, id), ratings::get(user, id), |video, bookmark, rating| #{
        id: video.id,
        title: video.title,
        art: video.art,
        percent_watched: 100 * bookmark.position / video.runtime,
        rating: rating.predicted,
    })
}
