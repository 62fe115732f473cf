"""The classes that `crenel.nn` exports."""
