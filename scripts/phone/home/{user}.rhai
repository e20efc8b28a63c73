import "_lib/tiles" as tiles;

const TILES_PER_ROW = 3;

/// The phone's home screen: the same backends as the TV's, shaped for a small screen.
///
/// It is one flat feed of the first two rows, with no repeats, and with small artwork only.
fn GET(req) {
    let user = req.params.user;
    lists::home(user)
        .flat_map(|home| home.rows)
        .take(2)
        .flat_map_ordered(|list| tiles::first(TILES_PER_ROW, user, list))
        .distinct(|tile| tile.id)
        .map(|tile| #{ id: tile.id, title: tile.title, art: tile.art.small, resume: tile.percent_watched > 0 })
        .to_list()
}
