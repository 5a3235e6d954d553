PAGES = [
    "/",
    "/alerts",
    "/history",
    "/data",
    "/engine?name=worn",
    "/engine/trends?name=worn",
    "/engine/trends?name=worn&measure=measures/order+1&against=load",
    "/engine/signal?name=worn&waterfall=orders",
    "/engine/history?name=worn",
]
