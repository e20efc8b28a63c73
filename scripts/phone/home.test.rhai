fn test_the_feed_has_two_rows_and_no_repeats() {
    mock("lists::home", |user| #{ rows: [
        #{ videos: [#{ id: 1 }, #{ id: 2 }] },
        #{ videos: [#{ id: 2 }, #{ id: 3 }] },
        #{ videos: [#{ id: 4 }] },
    ] });
    mock("videos::get", |id| #{ id: id, title: `Video ${id}`, runtime: 6000, art: #{ small: "s.jpg", large: "l.jpg" } });
    mock("bookmarks::get", |user, id| #{ position: if id == 1 { 600 } else { 0 } });
    mock("ratings::get", |user, id| #{ predicted: 4.5 });

    let feed = request("GET", "/phone/home/1").body;
    assert_eq(feed.map(|tile| tile.id), [1, 2, 3]);
    assert_eq(feed[0], #{ id: 1, title: "Video 1", art: "s.jpg", resume: true });
}
