"""Playwright helpers for common user actions."""


def sign_in(page, username, password):
    page.goto("/sign-in/")
    page.get_by_label("Username").fill(username)
    page.get_by_label("Password").fill(password)
    click_button(page, "Sign in")


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def click_link(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def find_row(page, text):
    return page.get_by_role("row").filter(has_text=text).first
