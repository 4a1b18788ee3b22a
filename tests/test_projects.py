import subprocess

import pytest

from memory_interop.projects import project_at


@pytest.fixture
def git(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")

    def run(folder, *arguments):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        settings = ("user.name=t", "user.email=t@example.org", "protocol.file.allow=always")
        command = ["git", *(part for each in settings for part in ("-c", each)), *map(str, arguments)]
        subprocess.run(command, cwd=tmp_path / folder, check=True, capture_output=True)
        return tmp_path / folder

    return run


@pytest.fixture
def repository(git):
    def make(folder, remote=None):
        git(folder, "init")
        if remote:
            git(folder, "remote", "add", "origin", remote)
        return git(folder, "commit", "--allow-empty", "-m", "Start")

    return make


def path_name(folder):
    return folder.as_posix().lstrip("/")


@pytest.mark.parametrize(
    ("remote", "name"),
    [
        ("https://github.com/acme/shop", "github.com/acme/shop"),
        ("https://ana:p@ss#1@GitHub.com/Acme/Shop.git/", "github.com/acme/shop"),
        ("git@github.com:acme/shop.git", "github.com/acme/shop"),
        ("ssh://git@ssh.github.com:443/acme/shop.git", "github.com/acme/shop"),
        ("git@ssh.dev.azure.com:v3/acme/web/shop", "dev.azure.com/acme/web/shop"),
        ("https://acme@dev.azure.com/acme/web/_git/shop", "dev.azure.com/acme/web/shop"),
    ],
)
def test_a_project_is_its_remote_without_credentials(repository, remote, name):
    folder = repository("shop", remote)
    assert project_at(folder) == (folder, name, (path_name(folder),))
    assert project_at(folder).space("ana") == f"ana/{name}"


def test_folders_worktrees_and_local_clones_share_a_project(git, repository, tmp_path):
    for name, remote in (("plain", None), ("hosted", "git@example.org:acme/shop.git")):
        shop = repository(name, remote)
        git(name, "worktree", "add", tmp_path / f"{name}-fix")
        git(".", "clone", shop, f"{name}-copy")
        folders = [shop, git(f"{name}/src", "status"), tmp_path / f"{name}-fix", tmp_path / f"{name}-copy"]
        assert {project_at(each).name for each in folders} == {"example.org/acme/shop" if remote else path_name(shop)}
    assert project_at(tmp_path / "hosted-fix").other_names == (path_name(tmp_path / "hosted"),)


def test_a_submodule_is_part_of_its_repository_and_a_nested_clone_is_not(git, repository):
    library = repository("library", "git@example.org:acme/library.git")
    shop = repository("shop", "git@example.org:acme/shop.git")
    git("shop", "submodule", "add", library, "vendor/library")
    inside = project_at(shop / "vendor/library")
    assert (inside.root, inside.name) == (shop, "example.org/acme/shop")
    assert inside.other_names == (path_name(shop), "example.org/acme/library", path_name(shop / "vendor/library"))
    assert project_at(repository("shop/other", "git@example.org:acme/other.git")).name == "example.org/acme/other"


def test_origin_comes_before_other_remotes(git, repository):
    shop = repository("shop")
    git("shop", "remote", "add", "upstream", "git@example.org:acme/shop.git")
    assert project_at(shop).name == "example.org/acme/shop"
    git("shop", "remote", "add", "origin", "git@example.org:ana/shop.git")
    assert project_at(shop).name == "example.org/ana/shop"


def test_a_repository_of_dotfiles_is_no_project(git, repository):
    repository("home", "git@example.org:ana/dotfiles.git")
    notes = git("home/notes", "status")
    assert project_at(notes).name == path_name(notes)


def test_a_folder_of_another_machine_goes_by_the_remote_that_is_given(tmp_path):
    assert project_at(tmp_path / "gone").name == path_name(tmp_path / "gone")
    assert project_at(tmp_path / "gone", "git@example.org:acme/shop.git").name == "example.org/acme/shop"
