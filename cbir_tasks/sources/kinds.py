"""The kind of source that a place is."""

from ..files.locations import Location, Place
from .bucket import Bucket
from .folder import Folder
from .remote import Remote
from .source import Source


def open_source(place: Place | Location) -> Source:
    location = Location.of(place)
    kind = Folder if location.is_local else Bucket if location.is_s3 else Remote
    return kind(location)
