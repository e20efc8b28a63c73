// `weft test` runs every `test_` function, on a virtual clock and with no network.
// A mock stands for the backend, so the timeouts and fallbacks of weft.toml still apply.

fn video(id) {
    #{ id: id, title: `Video ${id}`, year: 2001, runtime: 6000, art: #{}, cast: [#{ name: "The Pilot" }] }
}

fn mock_catalogue() {
    mock("videos::get", |id| video(id));
    mock("bookmarks::get", |user, id| #{ position: 1500 });
    mock("ratings::get", |user, id| #{ predicted: 4.5 });
}

fn test_a_row_joins_three_services() {
    mock_catalogue();
    mock("lists::get", |user| #{ videos: [#{ id: 7 }] });

    assert_eq(request("GET", "/tv/row/1").body, [#{ id: 7, title: "Video 7", bookmark: 1500, rating: 4.5 }]);
}

fn test_slow_bookmarks_fall_back() {
    mock_catalogue();
    mock("lists::get", |user| #{ videos: [#{ id: 7 }] });
    mock("bookmarks::get", |user, id| just(#{ position: 1500 }).delay(5000));

    assert_eq(request("GET", "/tv/row/1").body[0].bookmark, 0);
}

fn test_home_leaves_out_a_row_that_fails() {
    mock_catalogue();
    mock("lists::home", |user| #{ rows: [
        #{ title: "Broken", videos: [#{ id: 13 }] },
        #{ title: "Fine", videos: [#{ id: 7 }] },
    ] });
    mock("videos::get", |id| if id == 13 { abort(503, "down") } else { video(id) });

    let rows = request("GET", "/tv/home/1").body;
    assert_eq(rows.map(|row| row.title), ["Fine"]);
    assert_eq(rows[0].tiles[0].percent_watched, 25);
}

fn test_a_title_shows_without_similar_ones() {
    mock_catalogue();
    mock("videos::similar", |id| abort(500, "down"));

    let page = request("GET", "/tv/title/7").body;
    assert_eq([page.title, page.minutes, page.cast, page.similar], ["Video 7", 100, ["The Pilot"], []]);
}

fn test_an_unknown_title_is_not_found() {
    mock("videos::get", |id| abort(404, "no such video"));
    mock("videos::similar", |id| []);

    assert_eq(request("GET", "/tv/title/999").status, 404);
}
