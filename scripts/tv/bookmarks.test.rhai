fn test_a_bookmark_stops_at_the_end_of_the_video() {
    mock("videos::get", |id| #{ id: 7, runtime: 6000 });
    mock("bookmarks::save", |user, id, body| body);

    let res = request("PUT", "/tv/bookmarks/1/7", #{ body: #{ position: 9999 } });
    assert_eq(res.status, 200);
    assert_eq(calls("bookmarks::save"), [["1", 7, #{ position: 6000 }]]);
}

fn test_a_bad_position_reaches_no_backend() {
    for body in [#{ position: "soon" }, #{ position: -1 }, #{}, "text"] {
        assert_eq(request("PUT", "/tv/bookmarks/1/7", #{ body: body }).status, 422);
    }
}
