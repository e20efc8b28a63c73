/// The first ten videos of a user's list, each with its bookmark and rating.
///
/// That reads as 31 backend calls. weft.toml makes it 3, and this script does not change.
fn GET(req) {
    let user = req.params.user;
    lists::get(user)
        .flat_map(|list| list.videos)
        .take(10)
        .flat_map_ordered(|v| zip(
            videos::get(v.id),
            bookmarks::get(user, v.id).on_error_return(#{ position: 0 }),
            ratings::get(user, v.id),
            |video, bookmark, rating| #{
                id: v.id, title: video.title, bookmark: bookmark.position, rating: rating.predicted,
            }))
        .to_list()
}
