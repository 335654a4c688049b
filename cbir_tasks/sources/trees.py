"""The kind of tree that a folder's path or URL is."""

from ..files.locations import Location, Place
from .bucket import Bucket
from .folder import Folder
from .remote import Archive, Remote
from .tree import Tree


def open_tree(place: Place | Location) -> Tree:
    location = Location.of(place)
    if location.is_local:
        return Folder(location)
    if location.is_s3:
        return Bucket(location)
    is_archive = location.url.startswith(("zip://", "tar://", "libarchive://"))
    return Archive(location) if is_archive else Remote(location)
