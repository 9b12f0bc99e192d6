"""The chat module, through its protocol and in a browser."""
import json
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from support.wait import wait_for
from support.web import BINARY, close_frame, connect, frame, upgrade


class Member:
    def __init__(self, server, name, room="lobby"):
        self.socket = connect(server).open_socket(f"/chat/{room}").say(name)
        self.pid = self.next("worker")["pid"]
        self.room = self.next("room")

    def next(self, kind):
        """Skips events of other kinds."""
        while (event := json.loads(self.socket.read_text()))["type"] != kind:
            continue
        return event

    def say(self, text):
        self.socket.say(text)
        while self.next("said")["text"] != text:
            continue


@pytest.fixture
def server(start):
    return start(modules=["chat"], listen=["http"], workers=2, dispatch="round-robin")


@pytest.fixture
def browser(folder):
    options = webdriver.ChromeOptions()
    for flag in ("--headless=new", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
                 "--disable-background-networking", "--no-proxy-server",
                 "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                 f"--user-data-dir={folder}/browser"):
        options.add_argument(flag)
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                               {"width": 940, "height": 540, "deviceScaleFactor": 1.5,
                                "mobile": False})
        yield driver


def names(room):
    return sorted(person["name"] for person in room["people"])


def test_a_room_keeps_its_people_and_recent_lines_through_a_reload(server):
    ada, bob, elsewhere = Member(server, "Ada"), Member(server, 'B"\\\n'), Member(server, "C", "x")
    lines = [f'{number} "é" \\ \0\n' for number in range(60)]
    for line in lines:
        ada.say(line)
    assert [bob.next("said")["text"] for _ in lines] == lines
    server.reload()
    assert ada.next("worker")["generation"] == 2
    late = Member(server, "Dee")
    assert names(late.room) == ["Ada", 'B"\\\n', "Dee"]
    assert [event["text"] for event in late.room["history"]] == lines[-50:]
    bob.socket.close()
    assert late.next("left")["id"] == bob.room["id"]
    elsewhere.socket.say("mine")
    assert (names(elsewhere.room), elsewhere.next("said")["text"]) == (["C"], "mine")


def test_members_start_a_room_again_after_its_workers_crash(server):
    pairs = [(Member(server, "Ada", room), Member(server, "Bob", room)) for room in "abcdefgh"]
    doomed = pairs[0][0].pid
    server.kill(doomed)
    for room, pair in zip("abcdefgh", pairs):
        [survivor] = [member for member in pair if member.pid != doomed]
        newcomer = Member(server, "Cy", room)
        if survivor.room["name"] not in names(newcomer.room):
            while newcomer.next("joined")["name"] != survivor.room["name"]:
                continue
        survivor.say("still here")
        assert newcomer.next("said")["text"] == "still here"


def test_the_longest_room_name_and_line_are_taken(server):
    Member(server, "n" * 96, "r" * 32).say("\1" * 2000)


def test_a_worker_keeps_the_history_of_100_empty_rooms(start):
    server = start(modules=["chat"], listen=["http"])
    for number in range(101):
        if number == 50:
            server.reload()
            server.settle()
        member = Member(server, "Ada", f"room{number}")
        member.say("hello")
        member.socket.send(close_frame(1000))
        member.socket.expect_close(1000)
        member.socket.close()
    server.wait_connections(0)
    kept = [len(Member(server, "Bob", f"room{number}").room["history"]) for number in range(101)]
    assert sum(kept) == 100


def test_bad_rooms_names_and_lines_are_refused(server):
    client = connect(server)
    for room in "Lobby", "a%20b", "a" * 33:
        client.send(upgrade(f"/chat/{room}"))
        assert client.response().status == 400
    for code, act in [(1008, lambda socket: socket.say("")),
                      (1008, lambda socket: socket.say("a" * 97)),
                      (1009, lambda socket: socket.say("a" * 2001)),
                      (1003, lambda socket: socket.send(frame(BINARY, b"Ada")))]:
        socket = connect(server).open_socket("/chat/lobby")
        socket.read_text()
        act(socket)
        socket.expect_close(code)


def test_a_conversation_in_a_browser_carries_on_through_a_reload(server, browser):
    """With FERRY_SCREENSHOT=FILE it also takes the picture in docs/images."""
    def texts(selector):
        return browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def expect(selector, *wanted):
        wait_for(lambda: texts(selector) == [*wanted], lambda: f"{wanted}, not {texts(selector)}")

    def say(member, text):
        if member:
            member.say(text)
        else:
            browser.find_element(By.ID, "line").send_keys(text + "\n")
        said.append(text)
        expect(".text", *said)

    said, grace, linus = ["The fix is built. Deploying now."], *(
        Member(server, name) for name in ("Grace", "Linus"))
    grace.say(said[0])
    browser.get(server.url("http") + "/chat")
    browser.execute_script("sessionStorage.name = 'Ada'")
    browser.refresh()
    expect("#people li", "Ada", "Grace", "Linus")
    say(None, "Wait, won't that drop everyone who is connected?")
    expect("#generation", "1")

    server.reload()
    expect("#generation", "2")
    server.settle()
    assert int(*texts("#pid")) in server.pids()
    say(grace, "It's done. You are talking to the new code.")
    say(linus, "New process, same socket. The room came along too.")
    say(None, "I never noticed.")
    expect("#moves, #reconnects", "1", "0")
    if path := os.environ.get("FERRY_SCREENSHOT"):
        browser.save_screenshot(path)

    say(Member(server, "<i>Eve</i>"), "<img src=x onerror=alert(1)>")
    assert not texts("#log img, i")
    browser.find_element(By.LINK_TEXT, "# galley").click()
    expect("#people li", "Ada")
    expect(".text")
    assert not [line for line in browser.get_log("browser") if line["level"] == "SEVERE"]
